// Keeps one trigger filled in, and the preview in step with the form.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const form = document.getElementById("schedule_form");
  const preview = document.getElementById("preview");
  if (!form?.elements.cron) return;

  const triggers = [["cron", "dialect"], ["every"], ["delay"], ["at"], ["after"], ["solar"]];
  let timer;
  let latest = 0;

  function keepOnly(field) {
    const chosen = triggers.find((names) => names.includes(field.name));
    if (!chosen || !field.value) return;
    for (const name of triggers.filter((names) => names !== chosen).flat()) {
      form.elements[name].value = "";
    }
    django.jQuery(form.elements.after).trigger("change.select2");
  }

  async function refresh() {
    const request = ++latest;
    const response = await fetch(preview.dataset.url, { method: "POST", body: new FormData(form) });
    const html = await response.text();
    if (request === latest && response.ok && !response.redirected) preview.innerHTML = html;
  }

  // jQuery, because the admin's autocomplete sends no native events.
  django.jQuery(form).on("input change", (event) => {
    keepOnly(event.target);
    clearTimeout(timer);
    timer = setTimeout(refresh, 150);
  });
  if (form.querySelector(".errornote")) refresh();
});
