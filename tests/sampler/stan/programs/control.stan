data { int N; vector[N] y; array[N] int k; }
transformed data {
  int positives = 0;
  for (each in y) if (each > 0) positives += 1;
  array[positives] int where;
  {
    int next = 1;
    for (n in 1:N) {
      if (y[n] <= 0) continue;
      where[next] = n;
      next += 1;
    }
  }
  int steps = 0;
  {
    int hail = 27;
    while (hail != 1) { hail = hail % 2 ? 3 * hail + 1 : hail %/% 2; steps += 1; }
  }
}
parameters { real a; vector[positives] b; matrix[2, 2] M; }
model {
  y[where] ~ normal(b, 1);
  for (n in 1:N) {
    if (n > 1 && y[n - 1] > a) target += -square(y[n - 1] - a);
    else if (k[n] == 0) target += -square(a) / steps;
    else { real gap = y[n] - a; gap ~ logistic(0, 1); }
  }
  real x = 2 + square(a);
  while (x > 1.01) x = sqrt(x);
  target += x;
  for (n in 1:N) {
    if (n > 2 && y[n] < a) break;
    target += a * y[n] / 10;
  }
  profile("weights") {
    real weight = 1;
    for (m in M) { target += -weight * square(m); weight *= 2; }
  }
  for (n in 3:2) target += y[100];
  { vector[2] same = M[, 1]; target += same; }
  { matrix[2, 2] same = M; target += same; }
  print("a = ", a);
}
generated quantities {
  int turns = 0, last = 5;
  for (n in 1:last) { turns += 1; if (n == 2) last = 3; }
  real unset;
  vector[2] half_set;
  half_set[1] = a;
}
