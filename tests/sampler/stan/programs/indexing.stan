data { int N; array[N] int group; }
transformed data { array[2] int ends = {3, 1}; array[0] int none; }
parameters { matrix[3, 4] M; array[2, 3] vector[4] v; }
transformed parameters {
  matrix[2, 3] crossed = M[ends, {4, 4, 2}];
  vector[N] picked = M[group, 2];
  row_vector[3] later = M[2, 2:];
  array[2] vector[2] across = v[:, 2, :2];
  array[2, 2] real mixed = v[, ends, 3];
  array[3] real chained = v[2][:, 1];
  real deep = M[2:3][1][2] + v[1, 2][3] + col(M, 1)[3] + [[1, 2], [3, M[1, 1]]][2, 2];
  vector[0] empty = M[3:2, 1];
  matrix[0, 4] rowless = M[none];
  matrix[3, 4] written = M;
  written[1] = M[2] * 2;
  written[2:3, 1] = written[1:2, 2];
  written[ends, {3, 4}] = crossed[:, 1:2];
  written[2][3] += 1;
  written[, 4] .*= M[, 1];
  vector[4] shifted = v[1, 1];
  shifted[2:4] = shifted[1:3];
  vector[5] runs = append_row(head(shifted, 2), append_row(tail(shifted, 1), segment(shifted, 2, 2)));
  matrix[2, 2] corner = block(written, 2, 3, 2, 2) + rep_matrix(sub_col(M, 2, 1, 2), 2) + rep_matrix(M[1, 2:3], 2);
}
model {
  to_vector(written) ~ normal(deep, 3);
  runs ~ std_normal();
  empty ~ normal(0, 1);
  target += -sum(corner .* corner) + sum(picked) + sum(rowless) + sum(later) + mixed[1, 2] * chained[3] * across[2, 1];
}
