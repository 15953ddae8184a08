// The Vercel AI SDK's tool loop on each of the three APIs, streamed and not. Prints what each run said.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, stepCountIs, streamText, tool } from "ai";

const { baseURL, apiKey, system, prompt, functions, results } = JSON.parse(process.argv[2]);
const openai = createOpenAI({ baseURL, apiKey });
const models = {
  chat: openai.chat("gpt-test"),
  responses: openai("gpt-test"),
  reasoning: openai("gpt-5"),
  messages: createAnthropic({ baseURL, apiKey })("claude-test"),
};
const tools = Object.fromEntries(
  functions.map(({ name, description, parameters }) => [
    name,
    tool({ description, inputSchema: jsonSchema(parameters), execute: async () => results[name] }),
  ]),
);

const said = {};
for (const [api, model] of Object.entries(models)) {
  for (const run of [generateText, streamText]) {
    const providerOptions = api === "reasoning" ? { openai: { reasoningEffort: "low" } } : {};
    const request = { model, system, prompt, tools, providerOptions };
    const result = await run({ ...request, stopWhen: stepCountIs(5), maxRetries: 0 });
    said[`${api} ${run.name}`] = await result.text;
  }
}
console.log(JSON.stringify(said));
