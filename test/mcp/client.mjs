// Usage: client.mjs TOOL LIST-OF-ARGUMENTS (URL | COMMAND...)
// Prints a server's tools and the result of each call.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [name, calls, target, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(
	target.startsWith("http://")
		? new StreamableHTTPClientTransport(new URL(target))
		: new StdioClientTransport({ command: target, args }),
);
const { tools } = await client.listTools();
const results = [];
for (const values of JSON.parse(calls)) {
	results.push(await client.callTool({ name, arguments: values }));
}
await client.close();
console.log(JSON.stringify({ tools, results }));
