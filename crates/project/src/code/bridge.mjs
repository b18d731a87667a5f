// Builds an agent with Strands' TypeScript harness, and speaks the Agent Client Protocol for it.
import { register } from "node:module";
import { pathToFileURL } from "node:url";

const USAGE = {
  inputTokens: "inputTokens",
  outputTokens: "outputTokens",
  cacheReadInputTokens: "cachedReadTokens",
  cacheWriteInputTokens: "cachedWriteTokens",
};
const STOP_REASONS = {
  cancelled: "cancelled",
  maxTokens: "max_tokens",
  contentFiltered: "refusal",
  guardrailIntervened: "refusal",
};

// Finds `project:` packages from the project's folder, and gives the entry point the text that we were sent.
const HOOKS = `
let spec;
export const initialize = (data) => { spec = data };
export async function resolve(name, context, next) {
  if (name.startsWith("project:")) return next(name.slice(8), { ...context, parentURL: spec.root });
  try {
    return await next(name, context);
  } catch (error) {
    if (!/^\\..*\\.m?js$/.test(name)) throw error;
    return next(name.replace(/js$/, "ts"), context);
  }
}
export async function load(url, context, next) {
  const loaded = await next(url, context);
  return url.split("?")[0] === spec.entry ? { ...loaded, source: spec.source } : loaded;
}`;

// What the agent's code prints must not land in the protocol.
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);
const send = (message) => write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const update = (sessionUpdate, fields) => send({ method: "session/update", params: { update: { sessionUpdate, ...fields } } });
const text = (value) => ({ type: "text", text: value.toWellFormed() });
const isPlain = (value) => value?.constructor === Object;

const waiting = new Map();
const calls = new Set();
let agent, root, cancelled, lastId = 0;

const ask = (method, params) =>
  new Promise((resolve) => {
    waiting.set(++lastId, resolve);
    send({ id: lastId, method, params });
  });

async function open({ _meta: { strands: spec, messages } }) {
  root = spec.root;
  const entry = spec.entry && pathToFileURL(spec.entry).href;
  const data = { root: pathToFileURL(`${root}/`).href, entry, source: spec.source };
  register(`data:text/javascript,${encodeURIComponent(HOOKS)}`, { data });
  // Without it, Node strips the types itself, from version 22.18.
  await import("project:tsx/esm/api").then((tsx) => tsx.register(), () => {});

  let model;
  const build = (factory) => async (given) => {
    const options = await overridden(given ?? {}, spec);
    if (spec.configTool) options.tools = [...(options.tools ?? []), await configTool()];
    model = options.model;
    return factory({ printer: false, ...options });
  };
  globalThis.__strands_build__ = build;
  const made = entry ? (await import(entry)).agent : build((await import("project:@strands-agents/harness")).createHarness)();
  agent = await made;
  if (!agent?.stream) throw new Error(`${spec.entry} exports no \`agent\``);
  const { systemPrompt } = agent;
  await agent.initialize();
  // A resumed session brings back its old prompt, which would undo flags and edits.
  if (agent.sessionManager && agent.messages.length > 0) agent.systemPrompt = systemPrompt;
  if (messages) {
    const { Message } = await import("project:@strands-agents/sdk");
    agent.messages = messages.map((message) => Message.fromJSON(message));
  } else {
    agent.messages.forEach((message) => show(message, true));
  }
  model = typeof model === "string" ? model : agent.model.getConfig().modelId;
  const about = { name: agent.name, model, tools: agent.tools.map((it) => it.name), saved: Boolean(agent.sessionManager) };
  return { sessionId: agent.sessionId, _meta: { strands: about } };
}

/** The profile's options over the source's. Objects merge one level, as `--set` does. */
async function overridden(given, spec) {
  const options = { ...given };
  if (spec.options.length === 0) return options;
  const harness = await import("project:@strands-agents/harness");
  const loaded = await harness.harnessAgentOptionsFromConfig(harness.defineHarnessAgentConfig(spec.config), spec.base);
  for (const name of spec.options) {
    let [old, now] = [given[name], loaded[name]];
    if (name === "builtinTools" && Array.isArray(old) && isPlain(now)) {
      old = { "*": false, ...Object.fromEntries(old.map((tool) => [tool, true])) };
    }
    if (isPlain(old) && (isPlain(now) || now === true)) options[name] = { ...old, ...now };
    else if (now === undefined) delete options[name];
    else options[name] = now;
  }
  return options;
}

async function configTool() {
  const { FunctionTool } = await import("project:@strands-agents/sdk");
  const description = "`inspect` names the file. `apply` asks the user, and takes effect after this turn.";
  return new FunctionTool({
    name: "strands_config",
    description: "Change yourself, when the user asks: find your source file, edit it, then have it loaded again.",
    inputSchema: { type: "object", properties: { action: { type: "string", description } }, required: ["action"] },
    callback: async ({ action }) => JSON.stringify(await ask("_strands/config", { action })),
  });
}

async function prompt(params) {
  const image = (block) => ({ format: block.mimeType.slice("image/".length), source: { bytes: Buffer.from(block.data, "base64") } });
  let content = params.prompt.map((block) => (block.type === "text" ? { text: block.text } : { image: image(block) }));
  const usage = {};
  cancelled = false;
  for (;;) {
    const result = await stream(content, usage);
    if (result.stopReason !== "interrupt") return { stopReason: STOP_REASONS[result.stopReason] ?? "end_turn", usage };
    content = [];
    for (const interrupt of result.interrupts) content.push(await answer(interrupt));
  }
}

async function stream(content, usage) {
  const events = agent.stream(content);
  for (;;) {
    const { done, value } = await events.next();
    if (done) return value;
    if (cancelled) agent.cancel();
    if (value.type === "modelMessageEvent") show(value.message, false);
    if (value.type === "toolResultEvent") show({ content: [value.result] }, false);
    const { delta, usage: used } = value.type === "modelStreamUpdateEvent" ? value.event : {};
    if (delta?.text) {
      update(delta.type === "textDelta" ? "agent_message_chunk" : "agent_thought_chunk", { content: text(delta.text) });
    }
    for (const [ours, theirs] of Object.entries(USAGE)) {
      if (used?.[ours] !== undefined) usage[theirs] = (usage[theirs] ?? 0) + used[ours];
    }
  }
}

async function answer({ id, name, reason }) {
  const toolCallId = [...calls].find((call) => id.includes(`:${call}:`)) ?? id;
  const why = typeof reason === "string" ? reason : JSON.stringify(reason ?? name);
  const toolCall = { toolCallId, title: name, content: [{ type: "content", content: text(why) }] };
  const options = [
    { optionId: "yes", name: "Allow", kind: "allow_once" },
    { optionId: "no", name: "Deny", kind: "reject_once" },
  ];
  const { outcome } = await ask("session/request_permission", { toolCall, options });
  return { interruptResponse: { interruptId: id, response: outcome?.optionId ?? "no" } };
}

function show({ role, content }, withText) {
  for (const block of content) {
    const toolCallId = block.toolUseId;
    if (block.type === "toolUseBlock") {
      calls.add(toolCallId);
      update("tool_call", { toolCallId, title: block.name, name: block.name, rawInput: block.input, status: "in_progress" });
    } else if (block.type === "toolResultBlock") {
      calls.delete(toolCallId);
      const words = (part) => part.text ?? JSON.stringify(part.json) ?? `[${part.type}]`;
      const parts = block.content.map((part) => ({ type: "content", content: text(words(part)) }));
      update("tool_call_update", { toolCallId, status: block.status === "error" ? "failed" : "completed", content: parts });
    } else if (withText && block.type === "textBlock") {
      update(role === "user" ? "user_message_chunk" : "agent_message_chunk", { content: text(block.text) });
    }
  }
}

function describe(error) {
  const hints = {
    ERR_MODULE_NOT_FOUND: `install its dependencies: in ${root}, run npm install`,
    ERR_UNKNOWN_FILE_EXTENSION: `use Node 22.18 or later, or in ${root}, run npm install tsx`,
  };
  const hint = hints[error?.code] ?? "correct the agent's code or its options";
  return { code: -32603, message: String(error).toWellFormed(), data: { hint } };
}

const methods = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: { promptCapabilities: { image: true } } }),
  "session/new": open,
  "session/prompt": prompt,
  "_strands/messages": () => ({ messages: agent.messages }),
};

async function serve({ id, method, params }) {
  try {
    send({ id, result: await methods[method](params) });
  } catch (error) {
    send({ id, error: describe(error) });
  }
}

// Not `readline`, which also ends a line at characters that JSON leaves unescaped.
async function* lines() {
  let rest = "";
  for await (const chunk of process.stdin.setEncoding("utf8")) {
    const parts = chunk.split("\n");
    parts[0] = rest + parts[0];
    rest = parts.pop();
    yield* parts;
  }
}

for await (const line of lines()) {
  const message = JSON.parse(line);
  if (message.method === "session/cancel") {
    cancelled = true;
    if (agent?.isInvoking) agent.cancel();
  } else if (message.method) {
    void serve(message);
  } else {
    waiting.get(message.id)(message.result ?? {});
    waiting.delete(message.id);
  }
}
await agent?.memoryManager?.flush?.();
process.exit(0);
