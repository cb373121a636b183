// The language switch keeps your place: both editions have the same sections, in the same order.
addEventListener("DOMContentLoaded", () => {
  const sections = [...document.querySelectorAll("[data-pagefind-body] section")];
  const button = document.querySelector("a.language");
  button.addEventListener("click", () => {
    const place = sections.findLastIndex((each) => each.getBoundingClientRect().top < 150);
    button.hash = place > 0 ? `place-${place}` : "";
    button.search = location.search;
  });
  const section = sections[location.hash.match(/^#place-(\d+)$/)?.[1]];
  if (section) addEventListener("load", () => location.replace(`#${section.id}`));
});
