// Runs each time that the cron is due, with no model. The model is woken only if there is work.
const ran = await exec({
  command: WAKE_COMMAND,
  env: { AGENTEVAL_STATE: JSON.stringify(trigger.state ?? {}) },
});
const printed = String(ran?.aggregated ?? "");
const line = printed.split("\n").find((text) => text.startsWith('{"state"'));
if (!line) throw new Error(`The AgentEval helper did not run: ${printed.slice(-500)}`);
const answer = JSON.parse(line);
// A refused key needs a person. A server that is down (3) does not, and errors would make OpenClaw
// back off for up to an hour and then disable the job.
if (ran.exitCode !== 0 && ran.exitCode !== 3) throw new Error(answer.error);
json({ fire: answer.next.do === "tick", state: answer.state });
