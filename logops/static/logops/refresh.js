// Keeps a page that refreshes itself out of the reader's way, and honest about being stale.
"use strict";

document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden || !document.getSelection().isCollapsed) event.preventDefault();
});

document.addEventListener("htmx:afterRequest", (event) => {
  document.getElementById("offline").hidden = Boolean(event.detail.successful);
});

document.addEventListener("htmx:beforeSwap", (event) => {
  // An answer from another path is the login page: the session has ended.
  if (new URL(event.detail.xhr.responseURL).pathname !== location.pathname) location.reload();
});
