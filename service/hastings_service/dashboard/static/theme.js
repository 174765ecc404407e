// Light or dark: the system's choice until the user makes one. Announces a change as "themechange".

const STORED_AS = "hastings.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function startTheme(button) {
  const other = () => (current() === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.dataset.theme = current();
    button.textContent = other() === "dark" ? "Dark" : "Light";
    button.ariaLabel = `Use the ${other()} theme`;
    dispatchEvent(new Event("themechange"));
  };
  button.addEventListener("click", () => {
    localStorage.setItem(STORED_AS, other());
    apply();
  });
  systemIsDark.addEventListener("change", apply);
  apply();
}

function current() {
  return localStorage.getItem(STORED_AS) ?? (systemIsDark.matches ? "dark" : "light");
}
