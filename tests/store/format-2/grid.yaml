table: grid.csv
direction: maximize
