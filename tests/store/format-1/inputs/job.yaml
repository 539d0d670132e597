command: sh job.sh {x} rows.txt --config net.yaml ${PLACE}
space: {x: {type: float, low: 0, high: 1}}
