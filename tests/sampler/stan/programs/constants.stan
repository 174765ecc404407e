functions {
  real wide_lpdf(real y, real scale) { return normal_lupdf(y | 0, scale); }
}
data { int N; vector[N] y; }
parameters { real a; real b; }
model {
  real local = 3;
  if (a > 0) a ~ normal(0, 2); else a ~ normal(0, local);
  if (b > 0) b ~ wide(2.0); else target += wide_lpdf(b | 5.0);
  if (a > b) a ~ cauchy(0, 2) T[-9, 9];
  target += log_mix(0.3, normal_lupdf(b | 1, 4), student_t_lupdf(b | 3, 0, 1));
  for (n in 1:N) {
    if (y[n] < a) continue;
    y[n] ~ normal(b, 2);
  }
}
