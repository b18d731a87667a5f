// Holds a conversation through the official TypeScript client, and prints what happened.
// Arguments: the workspace, then the agent's command line.
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import { client, methods, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";

const [cwd, command, ...args] = process.argv.slice(2);
const { session } = methods.agent;

async function connected(work) {
  const agent = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  const exit = new Promise((resolve) => agent.on("exit", resolve));
  const seen = { updates: [], asked: [], onUpdate: () => {} };
  const result = await client({ name: "test" })
    .onNotification(methods.client.session.update, ({ params }) => {
      seen.updates.push(params.update);
      seen.onUpdate(params.update);
    })
    .onRequest(methods.client.session.requestPermission, ({ params }) => {
      seen.asked.push(params.toolCall.title);
      const { optionId } = params.options.find((option) => option.kind === "allow_once");
      return { outcome: { outcome: "selected", optionId } };
    })
    .connectWith(ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (context) => {
      await context.request(methods.agent.initialize, { protocolVersion: PROTOCOL_VERSION });
      return work(context, seen);
    });
  agent.stdin.end();
  return { ...result, asked: seen.asked, updates: seen.updates, status: await exit };
}

const ask = (context, sessionId, text) => context.request(session.prompt, { sessionId, prompt: [{ type: "text", text }] });

const first = await connected(async (context, seen) => {
  const { sessionId } = await context.request(session.new, { cwd, mcpServers: [] });
  await context.request(session.setMode, { sessionId, modeId: "default" });
  const answered = await ask(context, sessionId, "write it");
  seen.onUpdate = (update) => {
    if (update.content?.[0]?.content?.text?.includes("started")) context.notify(session.cancel, { sessionId });
  };
  return { sessionId, answered, cancelled: await ask(context, sessionId, "wait") };
});
const second = await connected(async (context) => {
  await context.request(session.load, { sessionId: first.sessionId, cwd, mcpServers: [] });
  return { answered: await ask(context, first.sessionId, "again") };
});
console.log(JSON.stringify([first, second]));
