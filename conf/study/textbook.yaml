# The example of bolab explain: Expected Improvement on one learning rate, with nothing fitted.
objective: [learning_rate]
optimizer:
  - name: gp_ei
    overrides:
      - optimizer/kernel=rbf
      # The model sees each range as [0, 1], so 0.6 in log10 lr is 0.6 / 4.
      - "+optimizer.kernel.fixed={lengthscale: 0.15}"
      - optimizer/acquisition=ei
      - optimizer/warp=none
      - optimizer.initial=3
      - optimizer.check_noise=false
      - "optimizer.model={noise: 1e-6, outputscale: 1, mean: 0, standardize: false, cap: null, robust: false}"
      - "optimizer.search={grid: 200}"
history: textbook.csv
seeds: 1
budget: 5
