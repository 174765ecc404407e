functions {
  int fibonacci(int n);
  int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
  real twice(real y) { return 2 * y; }
  real twice(int y) { return 20 * y; }
  int first_above(vector x, real level) {
    for (i in 1:size(x)) if (x[i] > level) return i;
    return 0;
  }
  real clipped(real x) { if (x > 0.5) return 0.5; if (x < -0.5) return -0.5; return x; }
  void shrink_lp(vector x, real scale) { x ~ normal(0, scale); }
  real scaled_lp(real raw) { target += -square(raw); return 3 * raw; }
  real laplace2_lpdf(vector y, real mu) { return double_exponential_lpdf(y | mu, 2); }
  real flat_lpdf(real y) { return -square(y) / 8; }
  real coin_lpmf(int k, real eta) { return bernoulli_logit_lupmf(k > 1 | eta); }
}
data { int N; vector[N] y; array[N] int k; }
parameters { real a; vector[fibonacci(4)] b; }
transformed parameters {
  real c = scaled_lp(a);
}
model {
  vector[3] d = 2 * b;
  shrink_lp(d, 3);
  y ~ laplace2(clipped(a));
  c ~ flat();
  target += flat_lupdf(b[1] |) + twice(1) * a / 100 + twice(1.0) * a;
  for (n in 1:N) k[n] ~ coin(a + y[n]);
  exp(a) ~ gamma(2, 1);
}
generated quantities { int first = first_above(y, a); }
