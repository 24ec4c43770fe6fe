// Drives an endpoint with the protocol's own client, which checks each event. It prints what a page would show.
import { createRequire } from "node:module";

const [folder, url] = process.argv.slice(2);
const { HttpAgent } = createRequire(`${folder}/`)("@ag-ui/client");
const agent = new HttpAgent({ url, threadId: "t", headers: { "x-name": "lead" } });
const interrupts = [];

agent.addMessage({ id: "m1", role: "user", content: "Hello." });
await agent.runAgent();
agent.setMessages(agent.messages.slice(0, 1));
await agent.runAgent();

agent.addMessage({ id: "m2", role: "user", content: "Pay DE01." });
await agent.runAgent();
interrupts.push(...agent.pendingInterrupts);
await agent.runAgent({ resume: [{ interruptId: interrupts[0].id, status: "resolved", payload: { approved: true } }] });

console.log(JSON.stringify({ messages: agent.messages, interrupts, left: agent.pendingInterrupts }));
