data { int N; vector[N] y; matrix[N, 3] X; array[N] int k; }
parameters { real a; vector[3] b; row_vector[3] r; matrix[3, 3] M; }
transformed parameters {
  matrix[3, 3] A = M + diag_matrix(rep_vector(5, 3));
  vector[3] left = A \ b;
  row_vector[3] right = r / A;
  matrix[3, 3] outer = b * r - 2 * M' / 3 + M .* A ./ (A .* A + 1) - (M * A)';
  real inner = r * b + r * M * b - b' * (A \ M / A) * r';
  vector[3] powers = (b .^ 2 + 1) .^ -b + 2 .^ b + 1 ./ (3 + b);
  real precedence = -a ^ 2 + 2 ^ -a ^ 2 * 3 - 7 / 2 * a + 2 * 7 %/% 2 * a - 1e-1 - -.5 + 1_000;
}
model {
  y ~ normal(a + X * b, 2);
  target += -square(inner + precedence) / 1e4 - sum(outer .* outer) - dot_self(left + right') - sum(powers);
}
generated quantities {
  array[N] int quotients, remainders, truths;
  for (n in 1:N) {
    quotients[n] = (k[n] - 3) %/% 2 + (7 - 3 * n) / -2;
    remainders[n] = (k[n] - 4) % 3 + 10 * (n % -2);
    truths[n] = (n < 3 == k[n] > 1) + 2 * !k[n] + 4 * (n > 2 && a < 0 || n == 1) + 8 * (3 > 2 > 1);
  }
  real nested = a > 1 ? 1 : a > 0 ? 2.5 : a > -1 ? 3 : 4;
  real halves = 1 / 2 + 1 / 2.0;
}
