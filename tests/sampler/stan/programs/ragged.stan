data { int N; vector[N] y; }
transformed data { array[4] int sizes = {1, 3, 0, 2}; }
parameters { vector[4] mu; vector[N] w; }
transformed parameters {
  vector[N] spread;
  for (t in 1:N) spread[t] = dot_product(head(w, t), tail(y, t)) + mean(w[t:N]);
}
model {
  int at = 1;
  for (g in 1:4) {
    vector[sizes[g]] part = segment(y, at, sizes[g]) - mu[g];
    part ~ student_t(4, 0, 1);
    for (j in 1:sizes[g]) target += -square(w[at + j - 1] - part[j]);
    at += sizes[g];
  }
  for (i in 1:N) for (j in (i + 1):N) target += -square(w[i] - w[j]) / 10;
  spread ~ normal(0, 3);
}
