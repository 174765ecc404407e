// Written models to start from, beside the service's own catalogue.

export const WRITTEN = [
  {
    title: "Two peaks",
    about: "Any formula will do as a density, and it needn’t be normalised.",
    spec: { target: { density: "exp(-(x + 2)^2 / 2) + 1.5 * exp(-2 * (x - 2)^2)" } },
  },
  {
    title: "Which page converts better?",
    about: "Two conversion rates, and a derived column whose mean is the chance that B beats A.",
    spec: {
      target: {
        variables: [{ name: "rate", shape: [2], lower: 0, upper: 1 }],
        data: { visits: [1040, 985], sales: [52, 68] },
        model: ["rate ~ beta(1, 1)", "sales ~ binomial(visits, rate)"],
      },
      derived: { lift: "rate[1] / rate[0] - 1", b_is_better: "rate[1] > rate[0]" },
    },
  },
  {
    title: "Six laboratories",
    about: "A hierarchical model: each laboratory’s bias is drawn towards the others’.",
    spec: {
      target: {
        variables: [{ name: "truth" }, { name: "spread", lower: 0 }, { name: "bias", shape: [6] }],
        data: { measured: [9.2, 10.9, 10.1, 12.4, 9.7, 10.6], error: [0.6, 0.9, 0.4, 1.1, 0.5, 0.7] },
        model: [
          "truth ~ normal(10, 5)",
          "spread ~ half_normal(2)",
          "bias ~ normal(0, 1)",
          "measured ~ normal(truth + spread * bias, error)",
        ],
      },
    },
  },
  {
    title: "A line with an outlier",
    about: "Student’s t errors keep one wild point from bending the fit.",
    spec: {
      target: {
        variables: [{ name: "intercept" }, { name: "slope" }, { name: "noise", lower: 0 }],
        data: { x: [1, 2, 3, 4, 5, 6, 7, 8], y: [2.9, 5.2, 6.8, 9.3, 10.9, 25, 15.2, 16.8] },
        model: [
          "intercept ~ normal(0, 10)",
          "slope ~ normal(0, 10)",
          "noise ~ half_normal(5)",
          "y ~ student_t(3, intercept + slope * x, noise)",
        ],
      },
      derived: { y_at_10: "intercept + slope * 10" },
    },
  },
  {
    title: "How many fish?",
    about: "An integer variable: 40 fish were tagged, and 9 of the next 50 caught had a tag.",
    spec: {
      target: {
        variables: [{ name: "fish", type: "integer", lower: 81, upper: 2000 }],
        model: ["target += -log(fish)", "9 ~ binomial(50, 40 / fish)"],
      },
    },
  },
  {
    title: "A formula",
    about: "A mixed model in lme4’s notation: each plot has its own intercept.",
    spec: {
      target: {
        formula: "crop ~ nitrogen + (1 | plot)",
        data: {
          plot: ["a", "b", "c", "d", "e"].flatMap((plot) => [plot, plot, plot]),
          nitrogen: [0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2],
          crop: [4.1, 5.6, 6.0, 5.9, 6.4, 8.1, 3.2, 3.7, 5.5, 4.4, 6.1, 6.6, 6.5, 7.0, 8.9],
        },
      },
    },
  },
  {
    title: "A Stan program",
    about: "Stan runs as it is. Its data, and any settings, go in the JSON below it.",
    spec: {
      target: {
        stan: `data {
  int<lower=0> N;
  vector[N] dose;
  array[N] int<lower=0, upper=1> cured;
}
parameters {
  real a;
  real b;
}
model {
  a ~ normal(0, 5);
  b ~ normal(0, 5);
  cured ~ bernoulli_logit(a + b * dose);
}
generated quantities {
  real chance_at_4 = inv_logit(a + 4 * b);
}`,
        data: { N: 10, dose: [1, 1, 2, 2, 3, 3, 4, 4, 5, 5], cured: [0, 0, 0, 1, 0, 1, 1, 0, 1, 1] },
      },
    },
  },
];

/** A batch: one target under a random walk whose steps are too small, about right, and too large. */
export const LESSON = {
  spec: { target: WRITTEN[0].spec.target, chains: 4, draws: 3000, burn_in: 200, seed: 1 },
  variants: [
    ["Steps too small", 0.1],
    ["Steps about right", 4],
    ["Steps too large", 150],
  ].map(([name, scale]) => ({ proposal: { kind: "gaussian", scale }, labels: { name } })),
};
