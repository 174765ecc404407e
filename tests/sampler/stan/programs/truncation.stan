functions {
  real mine_lpdf(real y, real mu) { return logistic_lpdf(y | mu, 1); }
  real mine_lcdf(real y, real mu) { return logistic_lcdf(y | mu, 1); }
  real mine_lccdf(real y, real mu) { return logistic_lccdf(y | mu, 1); }
  real count_lpmf(int k, real rate) { return poisson_lpmf(k | rate); }
  real count_lcdf(int k, real rate) { return poisson_lcdf(k | rate); }
  real count_lccdf(int k, real rate) { return poisson_lccdf(k | rate); }
}
data { int N; vector[N] y; array[N] int k; }
parameters { real mu; real s; vector[N] m; }
model {
  y ~ normal(mu, exp(s)) T[-3, 4];
  y ~ normal(m, 2) T[, 5 + square(s)];
  for (n in 1:N) {
    y[n] ~ cauchy(m[n], 1) T[y[n] - n, ];
    y[n] ~ mine(mu) T[-3, 4];
    y[n] ~ mine(s) T[-3, ];
    y[n] ~ mine(m[n]) T[, 4];
    k[n] + 1 ~ poisson(exp(mu)) T[1, 9];
    k[n] + 2 ~ count(exp(s)) T[2, 9];
    k[n] + 2 ~ count(exp(m[n])) T[2, ];
  }
}
