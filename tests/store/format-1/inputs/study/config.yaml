# Run it again with: bolab run study=PATH/TO/config.yaml
study: null
objective:
- name: job
  recipe:
    _target_: bolab.objectives.command.CommandObjective
    command: sh job.sh {x} rows.txt --config net.yaml ${PLACE}
    space:
      x:
        type: float
        low: 0
        high: 1
    base: /tmp/inputs
- name: table
  recipe:
    _target_: bolab.objectives.table.TableObjective
    table: /tmp/inputs/runs.csv
    target: y
    base: /tmp/inputs
optimizer:
- name: random
  recipe:
    searcher:
      _target_: bolab.searchers.random.RandomSearcher
    _target_: bolab.optimizers.full_budget.FullBudget
    stream: 0
overrides: []
seeds:
- 0
budget:
- 2.0
budgets: {}
max_seeds: {}
max_time:
- null
workers:
- 1
history:
- null
imports: []
