objective:
- name: grid
  recipe:
    _target_: bolab:TableObjective
    table: grid.csv
    direction: maximize
    base: /tmp/stored
optimizer:
- name: random
  recipe:
    searcher:
      _target_: bolab:RandomSearcher
    _target_: bolab:FullBudget
    stream: 0
seeds:
- 0
budget: 2.0
imports: []
max_time: null
workers: 1
saved_in: /tmp/stored/grid_search
