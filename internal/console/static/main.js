// The frame around every page, and the routes.
import { fill, h } from "./lib/dom.js";
import { mayLeave } from "./lib/navigation.js";
import { callerBadge } from "./ui/sign-in.js";
import { errorNote } from "./ui/widgets.js";

/** @typedef {() => Promise<{page: (visit: Visit) => Promise<Child>}>} Loader */
/** @type {Record<string, {title: string, all: Loader, one?: Loader}>} */
const sections = {
	overview: { title: "Overview", all: () => import("./overview/page.js") },
	runs: { title: "Runs", all: () => import("./runs/list.js"), one: () => import("./runs/page.js") },
	inbox: { title: "Inbox", all: () => import("./inbox/page.js") },
	flows: { title: "Flows", all: () => import("./flows/list.js"), one: () => import("./flows/page.js") },
	catalog: { title: "Catalog", all: () => import("./overview/catalog.js") },
};

const main = h("main");
const nav = h("nav");
let leaving = new AbortController();

async function route() {
	leaving.abort();
	leaving = new AbortController();
	const { signal } = leaving;
	const [, key, name, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
	const current = Object.entries(sections).find(([id]) => id === (key || "overview"))?.[1];
	fill(
		nav,
		Object.entries(sections).map(([id, section]) => h("a", { href: `#/${id}`, ariaCurrent: section === current ? "page" : null }, section.title)),
	);
	document.title = `${current?.title ?? "Not found"} · agentstep`;
	fill(main, h("p.loading", "Loading…"));
	/** @type {Child} */
	let content;
	try {
		const load = name ? current?.one : current?.all;
		if (!load) throw new Error("There is no such page.");
		const { page } = await load();
		if (signal.aborted) return;
		content = await page({ name: decodeURIComponent(name), query: new URLSearchParams(query), signal });
	} catch (error) {
		content = h("div.page", errorNote(error), h("p", h("button", { onclick: route }, "Try again")));
	}
	if (!signal.aborted) fill(main, content);
}

function themeButton() {
	const themes = ["auto", "light", "dark"];
	const button = h("button.quiet", { onclick: () => use(themes[(themes.indexOf(localStorage.theme) + 1) % themes.length]) });
	/** @param {string} theme */
	function use(theme) {
		document.documentElement.dataset.theme = theme;
		localStorage.theme = theme;
		button.textContent = `Theme: ${theme}`;
	}
	use(localStorage.theme ?? "auto");
	return button;
}

const brand = h("a.brand", { href: "#/overview" }, h("img", { src: "/console/icon.svg", alt: "" }), "agentstep");
fill(document.body, h("header.top", brand, nav, callerBadge(), themeButton()), main);
addEventListener("hashchange", (event) => (mayLeave() ? route() : history.pushState(null, "", event.oldURL)));
route();
