// The stretches of time that lists and plots can be narrowed to, each a number of hours.

/** @type {[string, string][]} */
export const periods = [
	["1", "Last hour"],
	["24", "Last 24 hours"],
	["168", "Last 7 days"],
	["720", "Last 30 days"],
];

/** @param {string} hours */
export const since = (hours) => (Number(hours) > 0 ? new Date(Date.now() - Number(hours) * 3600e3).toISOString() : undefined);
