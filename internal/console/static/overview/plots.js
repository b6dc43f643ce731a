// Plots, made of boxes.
import { h, styled } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { bar } from "../ui/widgets.js";

/** @typedef {{name: string, tone: import("../ui/widgets.js").Tone, value: number, shown?: number}} Part */

/**
 * Stacked columns, from zero.
 * @param {string} title @param {{label: string, parts: Part[]}[]} series @param {(value: number) => string} format @param {string[]} ends
 */
export function columnPlot(title, series, format, ends) {
	const top = Math.max(...series.map(({ parts }) => parts.reduce((sum, { value }) => sum + value, 0)));
	const tones = new Map(series.flatMap(({ parts }) => parts.map(({ name, tone }) => [name, tone])));
	const legend =
		tones.size > 1 &&
		top > 0 &&
		h(
			"span.row.muted",
			[...tones].map(([name, tone]) => h(`span.key.${tone}`, h("i.dot"), name)),
		);
	const stacks = series.map(({ label, parts }) => {
		const drawn = parts.filter(({ value }) => value > 0);
		const text = [label, ...drawn.map(({ name, value, shown }) => `${name}: ${format(shown ?? value)}`)].join("\n");
		return h(
			"div",
			{ title: text },
			drawn.map(({ tone, value }) => styled(h(`span.${tone}`), { height: `${(100 * value) / top}%` })),
		);
	});
	const plot = [
		h("span.axis", format(top)),
		h("div.stacks", { role: "img", ariaLabel: `${title}, up to ${format(top)}` }, stacks),
		h(
			"div.row.spread.axis",
			ends.map((end) => h("span", end)),
		),
	];
	return h("figure.card.plot", h("div.row.spread", h("h4", title), legend), top > 0 ? plot : h("p.muted.none", "Nothing to plot in this period."));
}

/** @param {string} title @param {[string, number][]} ranked The largest first. @param {string} none */
export function rankPlot(title, ranked, none) {
	const rows = ranked.map(([name, value]) => h("div.rank", h("span.clipped", name), bar(value / ranked[0][1], "bad"), h("span.num", count(value))));
	return h("figure.card.plot.double", h("h4", title), rows.length ? rows : h("p.muted.none", none));
}
