objective:
- name: table
  recipe:
    _target_: bolab.objectives.table.TableObjective
    table: runs.csv
    target: y
    base: /tmp/inputs
optimizer:
- name: random
  recipe:
    searcher:
      _target_: bolab.searchers.random.RandomSearcher
    _target_: bolab.optimizers.full_budget.FullBudget
    stream: 0
seeds:
- 0
budget: null
imports: []
history: null
