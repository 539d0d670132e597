objective:
- name: job
  recipe:
    _target_: bolab:CommandObjective
    command: sh job.sh {n} factor.txt
    metric: loss
    env:
      TOKEN: null
    space:
      n:
        type: int
        low: 1
        high: 20
    base: /tmp/project
optimizer:
- name: random
  recipe:
    searcher:
      _target_: bolab:RandomSearcher
    _target_: bolab:FullBudget
    stream: 0
seeds:
- 0
budget: 3.0
imports: []
history: /tmp/project/runs.csv
max_time: null
workers: 1
saved_in: /tmp/project/job
