// Gives a script its variables, calls it, and returns its result as JSON.
(script, data) => {
  // Taken now, since an argument or the script may replace any global.
  const { appendToLog, Array, BigInt, Date, Error, JSON, Map, Math, Number, Object, Promise, Reflect, RegExp, Set, String, TypeError } = globalThis;
  const { parse, rawJSON, stringify } = JSON;
  delete globalThis.appendToLog;

  // A number that a double cannot hold. It calculates as the nearest double, and prints as written.
  class LongNumber extends Number {
    #text;
    constructor(text) {
      super(text);
      this.#text = text;
    }
    toString() {
      return this.#text;
    }
    toJSON() {
      return rawJSON(this.#text);
    }
  }

  const isUnsafe = (number) => Math.abs(number) > Number.MAX_SAFE_INTEGER;
  const digits = (text) => text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

  function keepDigits(_, value, { source }) {
    if (typeof value !== "number" || (source.length < 16 && !/e/i.test(source))) return value;
    if (isUnsafe(value)) return /^-?\d+$/.test(source) ? BigInt(source) : new LongNumber(source);
    return digits(source) === digits(String(value)) ? value : new LongNumber(source);
  }

  // A reviver is slow, and most data has no number that needs one.
  const parseExactly = (text) => (/(?:^|[:,[])\s*-?\d(?:[\d.]{15}|[\d.]*e)/i.test(text) ? parse(text, keepDigits) : parse(text));
  JSON.parse = (text, reviver) => (reviver ? parse(text, reviver) : parseExactly(text));
  BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };

  function refuse(key, what) {
    throw new TypeError(`the result${key ? ` at "${key}"` : ""} is ${what}`);
  }

  // Refuses what JSON.stringify would turn into null or {} without a word.
  function toData(key, value) {
    switch (typeof value) {
      case "string":
        return value.toWellFormed();
      case "number":
        if (!Number.isFinite(value)) refuse(key, `${value}, which JSON cannot hold`);
        // From 1e21 on it is written with an exponent, and no longer passes for exact.
        if (isUnsafe(value) && Math.abs(value) < 1e21) refuse(key, `${value}, which may have been rounded; use a BigInt`);
        return value;
      case "function":
      case "symbol":
        return refuse(key, `a ${typeof value}, which JSON cannot hold`);
      case "object":
        if (value instanceof Promise) refuse(key, "a promise; a script cannot wait, so return the value itself");
        if (value === null && this[key] instanceof Date) refuse(key, "an invalid date");
        if (value instanceof Set) return Array.from(value);
        if (value instanceof Map) return Object.fromEntries(value);
        if (value instanceof Error || value instanceof RegExp) return String(value);
    }
    return value;
  }

  function show(value) {
    if (typeof value !== "object" || value instanceof Error) return String(value);
    try {
      return stringify(value, toData);
    } catch {
      return Object.prototype.toString.call(value);
    }
  }

  let logHasRoom = true;
  function log(...values) {
    logHasRoom &&= appendToLog(`${values.map(show).join(" ")}\n`);
  }

  const [input, steps, args] = parseExactly(data);
  const console = { log, info: log, warn: log, error: log, debug: log };
  for (const [name, value] of Object.entries({ console, ...args, input_args: args })) {
    Reflect.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }

  let result;
  try {
    result = script(input, steps)();
  } catch (thrown) {
    throw thrown instanceof Error ? thrown : show(thrown);
  }
  try {
    return stringify(result, toData) ?? "null";
  } catch (thrown) {
    if (thrown?.message === "circular reference") refuse("", "circular: it contains itself");
    if (thrown?.message === "stack overflow") refuse("", "nested too deeply, or contains itself");
    throw thrown;
  }
};
