# FLAML's BlendSearch, which under max_time weighs each trial's declared time. Needs the flaml extra.
_target_: bolab.optimizers.peers.flaml.blend_search
low_cost: null  # values that are known to be cheap, as in {n_estimators: 4}
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
