table: runs.csv
target: y
