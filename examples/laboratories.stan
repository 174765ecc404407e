data {
  int<lower=1> N;
  vector[N] measured;
  vector<lower=0>[N] error;
}
parameters {
  real truth;
  real<lower=0> spread;
  vector[N] level;
}
model {
  truth ~ normal(10, 5);
  spread ~ normal(0, 2);
  level ~ normal(truth, spread);
  measured ~ normal(level, error);
}
generated quantities {
  real next_level = normal_rng(truth, spread); // A laboratory that has yet to report.
}
