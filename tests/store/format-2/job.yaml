command: sh job.sh {n} factor.txt
metric: loss
env: {TOKEN: not-a-real-token}
space:
  n: {type: int, low: 1, high: 20}
