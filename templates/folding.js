// Opens folds for links and for printing, in browsers that do not by themselves, and keeps them as they were for Back.
{
  document.documentElement.classList.add("js");
  const folds = [...document.querySelectorAll("details")];
  const states = () => folds.map((fold) => fold.open);
  const restore = (saved) => folds.forEach((fold, at) => (fold.open = saved[at] ?? fold.open));
  const remember = () => history.replaceState({ open: states() }, "");

  const reveal = (hash) => {
    const target = document.getElementById(hash.slice(1));
    for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  };
  if (history.state?.open) restore(history.state.open);
  else reveal(location.hash);
  addEventListener("hashchange", () => reveal(location.hash));
  addEventListener("click", ({ target }) => {
    const link = target.closest("a[href]");
    if (link?.getAttribute("href").startsWith("#")) reveal(link.hash);
    if (link) remember();
  });

  let onScreen;
  addEventListener("beforeprint", () => {
    onScreen = states();
    restore(folds.map(() => true));
  });
  addEventListener("afterprint", () => restore(onScreen));

  document.querySelector(".unfold")?.addEventListener("click", ({ target }) => {
    const opening = target.classList.toggle("opened");
    restore(folds.map(() => opening));
    target.textContent = `${opening ? "Close" : "Open"} all sections`;
  });
}
