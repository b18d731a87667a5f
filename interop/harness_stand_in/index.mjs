// Stands in for `@strands-agents/harness`, which the tests cannot install: the few options that they use, over
// the real SDK. Copy it to where the SDK is installed.
import { resolve } from "node:path";
import { Agent, FileStorage, SessionManager } from "@strands-agents/sdk";
import { OpenAIModel } from "@strands-agents/sdk/models/openai";
import { HumanInTheLoop } from "@strands-agents/sdk/vended-interventions/hitl";

export async function createHarness({ model, instructions, session = true, interventions, name, tools, printer }) {
  const clientConfig = { baseURL: process.env.OPENAI_BASE_URL };
  const storage = { snapshot: new FileStorage(".agent/sessions") };
  return new Agent({
    name,
    tools,
    printer,
    model: new OpenAIModel({ api: "chat", modelId: model.split("/")[1], clientConfig }),
    systemPrompt: instructions,
    interventions: interventions?.includes("ask") ? [new HumanInTheLoop()] : [],
    sessionManager: session ? new SessionManager({ sessionId: session.id ?? crypto.randomUUID(), storage }) : undefined,
  });
}

export const defineHarnessAgentConfig = (config) => config;

export async function harnessAgentOptionsFromConfig({ tools = [], ...options }, base) {
  const load = async (reference) => (await import(resolve(base, reference.module)))[reference.export];
  return { ...options, tools: await Promise.all(tools.map(load)) };
}
