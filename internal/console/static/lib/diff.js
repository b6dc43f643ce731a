// Compares texts line by line.

/** @typedef {{sign: "+" | "-" | " ", text: string}} DiffLine */

// Past this many pairs of lines, all that lies between the common ends counts as changed.
const mostPairs = 9e6;

/** @param {string} before @param {string} after @returns {DiffLine[]} */
export function diffLines(before, after) {
	const [a, b] = [before, after].map((text) => (text ? text.split("\n") : []));
	let head = 0;
	let tail = 0;
	const shorter = Math.min(a.length, b.length);
	while (head < shorter && a[head] === b[head]) head++;
	while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
	const [oldLines, newLines] = [a, b].map((lines) => lines.slice(head, lines.length - tail));
	const middle = oldLines.length * newLines.length > mostPairs ? [...signed("-", oldLines), ...signed("+", newLines)] : align(oldLines, newLines);
	return [...signed(" ", a.slice(0, head)), ...middle, ...signed(" ", a.slice(a.length - tail))];
}

/** @param {DiffLine["sign"]} sign @param {string[]} lines */
const signed = (sign, lines) => lines.map((text) => ({ sign, text }));

/** Keeps a longest common subsequence. @param {string[]} a @param {string[]} b */
function align(a, b) {
	const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
	for (let i = a.length - 1; i >= 0; i--) {
		for (let j = b.length - 1; j >= 0; j--) common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
	}
	/** @type {DiffLine[]} */
	const lines = [];
	for (let i = 0, j = 0; i < a.length || j < b.length; ) {
		if (a[i] === b[j]) {
			lines.push({ sign: " ", text: a[i++] });
			j++;
		} else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) lines.push({ sign: "-", text: a[i++] });
		else lines.push({ sign: "+", text: b[j++] });
	}
	return lines;
}
