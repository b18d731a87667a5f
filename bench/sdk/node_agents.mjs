// The benchmark's agent on @strands-agents/sdk. Arguments: how many agents run at once.

import { Agent, NullConversationManager, tool } from "@strands-agents/sdk";
import { OpenAIModel } from "@strands-agents/sdk/models/openai";
import { z } from "zod";

const lookup = tool({
  name: "lookup",
  description: "Look up a record.",
  inputSchema: z.object({ key: z.number().int() }),
  callback: async ({ key }) => `record ${key} ${"x".repeat(1000)}`,
});
const model = new OpenAIModel({ api: "chat", modelId: "bench" });

async function converse() {
  const agent = new Agent({
    model,
    systemPrompt: "You look up records.",
    tools: [lookup],
    printer: false,
    conversationManager: new NullConversationManager(),
  });
  for await (const event of agent.stream("Go.")) {
    if (event.type === "agentResultEvent") console.log(event.result.toString().trim());
  }
}

await Promise.all(Array.from({ length: Number(process.argv[2]) }, converse));
