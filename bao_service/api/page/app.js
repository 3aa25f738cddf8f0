// The page polls the API. Whatever a job says reaches the document only as text.

import { chainColour, plotAutocorrelation, plotPosterior, plotTrace } from "./plots.js";

const POLL_MS = 1000;
const AUTOCORRELATION_MS = 5000;
const FILES_MS = 10000;
const ACTIVE = ["checking", "queued", "running"];

const $ = (id) => document.getElementById(id);
const pages = [null]; // The `before` of each page of jobs, up to the one shown.
let nextPage = null;
let view = null; // The job that is shown, and what has been fetched of it.
let notice = ""; // Why the last click failed.
let wake = () => {};

class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

async function request(path, parameters = {}, method = "GET") {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, v]) => v !== null));
  const token = (sessionStorage.getItem("token") ?? "").replace(/[^ -~]/g, "?"); // Headers are ASCII.
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`v1/${path}?${query}`, { method, headers });
  if (!response.ok) throw new Refusal(response.status, (await response.json()).detail);
  return response;
}

const get = async (path, parameters) => (await request(path, parameters)).json();

/** Give null for what a job does not have, or not yet. */
const ifAny = (answer) =>
  answer.catch((error) => (error.status === 409 ? null : Promise.reject(error)));

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Rebuild only on a change, so that clicks, focus and selected text survive the polls. */
function fill(target, content, build) {
  const key = JSON.stringify(content);
  if (target.shown !== key) target.replaceChildren(...build(content));
  target.shown = key;
}

const write = (id, text) => fill($(id), text ?? "", (text) => (text ? [text] : []));
const SYMBOLS = new Map([
  ["beta", "β"], ["beta_parallel", "β∥"], ["beta_perp", "β⊥"], ["alpha_parallel", "α∥"],
  ["alpha_perp", "α⊥"], ["alpha_iso", "α_iso"], ["alpha_AP", "α_AP"],
]);
const symbol = (name) => SYMBOLS.get(name) ?? name;
const fixed = (value, digits) => value?.toFixed(digits) ?? "–";
const figure = (value, digits) => value?.toPrecision(digits) ?? "–";
const outcome = (job) => job.verdict ?? job.state;

function duration(seconds) {
  if (!seconds) return "–";
  if (seconds < 100) return `${seconds.toFixed(0)} s`;
  return seconds < 6000 ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return rows.length ? [row("th", headings), ...rows.map((cells) => row("td", cells))] : [];
}

/** Return a click handler that shows why it failed, and refreshes the page at once. */
function action(perform) {
  return async ({ currentTarget }) => {
    [notice, currentTarget.disabled] = ["", true];
    await Promise.resolve().then(perform).catch((error) => (notice = error.message));
    currentTarget.disabled = false;
    wake();
  };
}

function choose(id) {
  view = id && { id, part: null, parameter: null, series: null, filesDue: 0, state: null };
  history.replaceState(null, "", id ? `#job=${id}` : location.pathname);
  $("job").hidden = true;
}

async function showJobs() {
  const page = await get("jobs", { limit: 25, before: pages.at(-1) });
  nextPage = page.next;
  if (!view && page.jobs.length) choose(page.jobs[0].id);
  const hint = page.total ? "" : " Send one with: baofield submit JOB.toml";
  write("count", `${page.total || "No"} job${page.total === 1 ? "" : "s"}${hint && "."}${hint}`);
  [$("newer").hidden, $("older").hidden] = [pages.length === 1, nextPage === null];
  const rows = page.jobs.map((job) => [job.id, job.name ?? job.kind, outcome(job), job.submitted]);
  fill($("jobs"), { rows, chosen: view?.id }, ({ rows, chosen }) =>
    rows.map(([id, name, state, submitted]) => {
      const when = new Date(submitted).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
      const button = element(
        "button",
        { onclick: action(() => choose(id)), ariaCurrent: id === chosen ? "true" : null },
        element("span", { title: name }, name),
        element("span", { className: state }, state),
        element("span", { className: "faint" }, id),
        element("span", { className: "faint" }, when),
      );
      return element("li", {}, button);
    }),
  );
}

async function showJob(shown) {
  const path = `jobs/${shown.id}`;
  const job = await get(path);
  const active = ACTIVE.includes(job.state);
  if (job.state !== shown.state) {
    shown.result = job.state === "finished" ? await ifAny(get(`${path}/result`)) : null;
    Object.assign(shown, { state: job.state, filesDue: 0, series: null });
  }
  if (job.notes !== shown.notes?.length) shown.notes = await get(`${path}/notes`);
  if (Date.now() > shown.filesDue) {
    [shown.files, shown.parts] = await Promise.all([get(`${path}/files`), get(`${path}/parts`)]);
    shown.filesDue = active ? Date.now() + (shown.parts.length ? FILES_MS : POLL_MS) : Infinity;
  }
  await fetchDraws(shown, active);
  if (shown !== view) return;

  $("job").hidden = false;
  write("name", job.name ?? job.kind);
  write("state", outcome(job));
  $("state").className = outcome(job);
  $("cancel").hidden = !active;
  $("resume").hidden = active || job.state === "finished";
  const left = job.progress?.seconds_left && `about ${duration(job.progress.seconds_left)} left`;
  const cores = `${job.cores} core${job.cores === 1 ? "" : "s"}`;
  write("facts", [job.kind, job.id, cores, left].filter(Boolean).join(" · "));
  const lines = [job.message, shown.result?.reason, ...(shown.result?.warnings ?? [])];
  write("message", lines.filter(Boolean).join("\n"));
  write("notes", shown.notes.join("\n"));
  fill($("tasks"), job.state === "finished" ? [] : (job.progress?.tasks ?? []), taskTable);
  const running = job.state === "failed" ? null : job.progress?.parameters;
  fill($("parameters"), shown.result?.parameters ?? running ?? {}, parameterTable);
  showFiles(shown);
  showChains(shown);
}

function taskTable(tasks) {
  const rows = tasks.map((task, index) => {
    const name = element("span", {}, task.name);
    name.style.color = chainColour(index);
    return [
      name,
      task.phase,
      element("progress", { max: task.expected || 1, value: task.done }),
      `${task.done} / ${task.expected}`,
      fixed(task.figures.acceptance_rate, 2),
      figure(task.figures.step_size, 3),
    ];
  });
  return table(["", "phase", "", "steps", "acceptance", "step size"], rows);
}

function parameterTable(parameters) {
  const rows = Object.entries(parameters).map(([name, { mean, sd, tau, ess, r_hat }]) => [
    symbol(name), figure(mean, 5), figure(sd, 3), fixed(tau, 1), fixed(ess, 0), fixed(r_hat, 3),
  ]);
  return table(["", "mean", "sd", "τ", "ESS", "R-hat"], rows);
}

/** Extend the series of the chosen parameter by the draws that are new. */
async function fetchDraws(shown, active) {
  if (!shown.parts.length || (shown.series && !active)) return;
  const path = `jobs/${shown.id}`;
  const part = (shown.part ??= shown.parts[0]);
  if (!shown.series) {
    const first = await ifAny(get(`${path}/draws`, { part, since: -1e9, limit: 1 }));
    if (!first || first.next === first.since) return;
    const names = [...Object.keys(first.parameters), ...Object.keys(first.stats)];
    if (!names.includes(shown.parameter)) {
      shown.parameter = [...SYMBOLS.keys()].find((name) => names.includes(name)) ?? names[0];
    }
    const start = { first: first.since, next: first.since, chains: [], due: 0 };
    shown.series = { part, names, name: shown.parameter, ...start };
  }
  const series = shown.series;
  for (let page; !page || page.next < page.available; ) {
    page = await ifAny(get(`${path}/draws`, { part, name: series.name, since: series.next }));
    if (!page) return void (shown.series = null);
    const added = page.parameters[series.name] ?? page.stats[series.name] ?? [];
    added.forEach((draws, k) => (series.chains[k] = (series.chains[k] ?? []).concat(draws)));
    series.next = page.next;
  }
  if (series.next > 0 && Date.now() > series.due) {
    const wanted = { part, parameter: series.name };
    series.correlation = await ifAny(get(`${path}/autocorrelation`, wanted));
    series.due = Date.now() + AUTOCORRELATION_MS;
  }
}

function showChains({ id, series, parts, result }) {
  $("chains").hidden = !series?.chains.length;
  if ($("chains").hidden) return;
  const options = ([values, chosen]) =>
    values.map((value) => new Option(value || "main", value, false, value === chosen));
  $("part-label").hidden = parts.length === 1 && !parts[0];
  fill($("part"), [parts, series.part], options);
  fill($("parameter"), [series.names, series.name], options);

  const { part, name, chains, first, next, correlation } = series;
  const warmup = $("warmup").checked || next <= 0;
  const key = [id, part, name, next, warmup, correlation?.draws, !result, innerWidth].join();
  if ($("chains").shown === key) return;
  $("chains").shown = key;
  const draws = chains.map((chain) => chain.slice(-first));
  plotTrace($("trace"), warmup ? chains : draws, warmup ? first : 0);
  write("posterior-caption", `Posterior of ${symbol(name)}, by chain${result ? "" : " (provisional)"}`);
  write("autocorrelation-caption", `Autocorrelation, τ = ${fixed(correlation?.tau, 1)}`);
  for (const plot of [$("posterior"), $("autocorrelation")]) plot.textContent = "After warm-up.";
  if (next > 0) plotPosterior($("posterior"), draws, symbol(name));
  if (correlation) {
    const lags = Math.max(20, 3 * (correlation.window ?? Infinity));
    plotAutocorrelation($("autocorrelation"), correlation.rho.slice(0, lags + 1));
  }
}

/** A link cannot carry the token, so a file is fetched and then handed to the browser. */
async function fileAddress(id, name) {
  const path = `jobs/${id}/files/${name.split("/").map(encodeURIComponent).join("/")}`;
  const content = await (await request(path)).blob();
  const type = name.endsWith(".png") ? "image/png" : "application/octet-stream";
  const address = URL.createObjectURL(new Blob([content], { type }));
  setTimeout(() => URL.revokeObjectURL(address), 60000);
  return address;
}

function showFiles({ id, files }) {
  fill($("files"), { id, files }, () =>
    files.map(({ name, bytes, store }) => {
      const download = name.replaceAll("/", "_") + (store ? ".zip" : "");
      const save = async () => element("a", { href: await fileAddress(id, name), download }).click();
      const size = bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
      const button = element("button", { onclick: action(save) }, name);
      return element("li", {}, button, element("span", { className: "faint" }, size));
    }),
  );
  const pictures = files.filter(({ name }) => /^report\/[^/]+\.png$/.test(name));
  fill($("figures"), { id, pictures }, () =>
    pictures.map(({ name }) => {
      const image = element("img", { alt: name });
      fileAddress(id, name).then((address) => (image.src = address));
      return image;
    }),
  );
}

async function refresh() {
  try {
    await showJobs();
    [$("login").hidden, document.querySelector("main").hidden] = [true, false];
    if (view) await showJob(view);
    write("trouble", notice);
  } catch (error) {
    if (error.status === 404) return choose(null);
    if (error.status === 401) {
      write("trouble", sessionStorage.getItem("token") ? "That token is wrong." : "");
      [$("login").hidden, document.querySelector("main").hidden] = [false, true];
    } else {
      write("trouble", error.status ? error.message : `No answer from the service: ${error.message}`);
    }
  }
}

/** The token comes in the address's fragment, which is never sent, and is removed from it. */
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (given.has("token")) sessionStorage.setItem("token", given.get("token"));
  choose(/^\w+$/.test(given.get("job") ?? "") ? given.get("job") : null);
}

const post = (verb) => request(`jobs/${view.id}/${verb}`, {}, "POST");
$("cancel").onclick = action(() => post("cancel"));
$("resume").onclick = action(() => post("resume"));
$("report").onclick = action(() => post("report").then(() => (view.filesDue = 0)));
$("older").onclick = action(() => pages.at(-1) === nextPage || pages.push(nextPage));
$("newer").onclick = action(() => pages.length > 1 && pages.pop());
$("warmup").onchange = onresize = () => view && showChains(view);
for (const name of ["part", "parameter"]) {
  $(name).onchange = action(() => (view = { ...view, [name]: $(name).value, series: null }));
}
$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  wake();
};
onhashchange = readAddress;

readAddress();
for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  if (!document.hidden) await refresh();
  await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, POLL_MS))]);
}
