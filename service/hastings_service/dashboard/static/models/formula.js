// Writes the regression form's choices in lme4's notation.

/** What each kind of outcome takes besides its column is in `choices` only if the family uses it. */
export function writeFormula({ outcome, predictors, groups, trials, censored, seen, exposure }) {
  const additions = [trials && `trials(${trials})`, censored && `cens(${seen ? "1 - " : ""}${censored})`];
  const terms = [
    ...predictors,
    exposure && `offset(log(${exposure}))`,
    ...groups.map(({ name, slopes }) => `(${["1", ...slopes].join(" + ")} | ${name})`),
  ];
  const sum = (parts) => parts.filter(Boolean).join(" + ");
  return `${[outcome, sum(additions)].filter(Boolean).join(" | ")} ~ ${sum(terms) || "1"}`;
}
