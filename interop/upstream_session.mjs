// Has Strands' TypeScript SDK save session `old`. Run it where the SDK is installed.
import { Agent, FileStorage, ImageBlock, SessionManager, TextBlock, tool } from "@strands-agents/sdk";
import { OpenAIModel } from "@strands-agents/sdk/models/openai";
import { LocalFileStorage } from "@strands-agents/sdk/storage";
import { z } from "zod";

const [baseURL, sessions, png] = process.argv.slice(2);
const lines = tool({
  name: "shell",
  description: "Counts.",
  inputSchema: z.object({ command: z.string() }),
  callback: () => Array.from({ length: 9000 }, (_, line) => line + 1).join("\n"),
});
const agent = new Agent({
  model: new OpenAIModel({ api: "chat", modelId: "test", apiKey: "none", clientConfig: { baseURL } }),
  tools: [lines],
  contextManager: "auto",
  storage: new LocalFileStorage(`${sessions}/old`),
  sessionManager: new SessionManager({ sessionId: "old", storage: { snapshot: new FileStorage(sessions) } }),
  printer: false,
});
const image = new ImageBlock({ format: "png", source: { bytes: Buffer.from(png, "base64") } });
await agent.invoke([new TextBlock("Count é漢🙂"), image]);
