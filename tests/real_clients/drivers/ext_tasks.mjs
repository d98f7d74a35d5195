// Calls tools through the TypeScript SDK's tasks extension. It talks with its test as lines.py describes.
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  createApplicationInputHandler,
  createTaskSessionFromClient,
  resultFromTaskOutcome,
} from "@modelcontextprotocol/ext-tasks/client";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const hear = async () => JSON.parse((await lines.next()).value ?? "null");
const tell = (message) => console.log(JSON.stringify(message));

const protocolVersion = "2026-07-28";
const clientInfo = { name: "ext-tasks-driver", version: "1" };
const clientCapabilities = {
  elicitation: { form: {}, url: {} },
  extensions: { "io.modelcontextprotocol/tasks": {} },
};
const { url } = await hear();

// The extension leaves it to the application to send its requests.
async function rawDispatch(request) {
  const reply = await fetch(url, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      Accept: "application/json, text/event-stream",
      "MCP-Protocol-Version": protocolVersion,
      "Mcp-Method": request.method,
      "Mcp-Name": request.params.name ?? request.params.taskId,
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: crypto.randomUUID(), ...request }),
  });
  const { result, error } = await reply.json();
  return error ? { kind: "error", error } : { kind: "result", result };
}

const client = new Client(clientInfo, {
  capabilities: clientCapabilities,
  versionNegotiation: { mode: { pin: protocolVersion } },
});
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
const session = createTaskSessionFromClient(client, {
  endpointId: url,
  v2RequestFraming: { protocolVersion, clientInfo, clientCapabilities },
  rawDispatch,
  onInputRequest: createApplicationInputHandler({
    elicitation: ({ params }) => {
      tell({ question: params });
      return hear();
    },
  }),
});
tell({ protocol: client.getNegotiatedProtocolVersion() });

for (let call; (call = await hear()); ) {
  const execution = await session.callTool(call.tool, call.arguments);
  const { outcome } = await execution.settle({
    onEvent: ({ task }) => task?.statusMessage && tell({ progress: task.statusMessage }),
  });
  tell({ result: resultFromTaskOutcome(outcome) });
}
await session.close();
await client.close();
