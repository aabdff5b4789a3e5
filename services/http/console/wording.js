// Codes and numbers, as people read them.

// For each reason that a stream ends unverified: a few words, and a sentence or two.
const REASONS = {
  no_sources: ["no sources", "The sources hold no text, so there is nothing to check the answer against."],
  unsupported_language: ["not English", "The answer or its sources are not in English, the one language that is checked."],
  unseen_state: ["history not sent", "The request refers to a conversation that only the upstream holds. Send all of it, or give sources."],
  aborted: ["cut short", "The sender stopped the stream, or its reader left."],
  seq_gap: ["an event is missing", "An event was lost, or came out of order."],
  missing_start: ["no start event", "The stream did not begin with a start event. The broker may have refused it for its size."],
  second_start: ["id used twice", "Two different start events have this stream's id."],
  malformed_event: ["unreadable event", "Something that was sent for this stream is not an event."],
  idle: ["sender went silent", "No event came for longer than the idle_seconds setting allows."],
  lifetime_exceeded: ["open too long", "The answer was still being written when lifetime_seconds ran out."],
  sources_too_large: ["sources too large", "The sources are past the source_chars limit, or do not fit the cache."],
  answer_too_long: ["answer too long", "The answer is past the answer_chars limit."],
  overloaded: ["no room", "The service, or this key's share of it, had no room for another stream."],
  detector_down: ["detector down", "A sentence detector failed every attempt. Its log has the cause."],
  internal_error: ["service fault", "Scoring failed on this stream. The service's log has the place."],
  timeout: ["no verdict in time", "A verdict took longer than the verdict_seconds setting allows."],
  unreachable: ["detector unreachable", "The detector or Kafka could not be reached."],
  shutting_down: ["service stopping", "The service was told to stop before this stream had finished."],
  event_too_large: ["event too large", "An event does not fit one Kafka record."],
  not_allowed: ["not allowed", "This key may not choose that policy or threshold."],
};

export const briefReason = (reason) => REASONS[reason]?.[0] ?? reason?.replaceAll("_", " ") ?? "";
export const fullReason = (reason) => REASONS[reason]?.[1] ?? briefReason(reason);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`);
export const duration = (ms) => (ms == null ? "–" : ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

export function moment(seconds) {
  const time = new Date(seconds * 1000);
  const isToday = time.toDateString() === new Date().toDateString();
  return isToday ? time.toLocaleTimeString() : time.toLocaleDateString(undefined, { month: "short", day: "numeric" });
}
