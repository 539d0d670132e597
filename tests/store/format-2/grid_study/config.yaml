# Run it again with: bolab run study=PATH/TO/config.yaml
study: null
objective:
- name: grid
  recipe:
    _target_: bolab:TableObjective
    table: /tmp/stored/grid.csv
    direction: maximize
    base: /tmp/stored
optimizer:
- name: random
  recipe:
    searcher:
      _target_: bolab:RandomSearcher
    _target_: bolab:FullBudget
    stream: 0
overrides: []
seeds:
- 0
budget:
- 2.0
budgets: {}
max_seeds: {}
shared_design: null
reference: null
run_on: true
max_time:
- null
workers:
- 1
batch:
- 1
history:
- null
imports: []
saved_in: /tmp/stored/grid_study
