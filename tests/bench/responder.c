// A stand-in for vLLM that is too quick to be a benchmark's bottleneck, and logs its own timing.
//
//   responder GAP_MS [CERT KEY]    sends a token every GAP_MS, or with 0 the whole reply at once
//
// It listens on two free loopback ports and prints them. The second speaks TLS, given a certificate.
// Every word of a prompt is one token. CONTEXT_TOKENS in the environment sets its context limit.
// GET /counts tells how much it has served, and GET /timing how long it took.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define MAX_TOKENS 16384
#define MAX_EVENT_BYTES 512
#define MAX_LOGGED_MICROS 2000000
#define MAX_RECORD_BYTES 16384
#define MAX_REPEATED_TOKENS 400 // so that an event fits a chunk
#define EVENTS_AT_ONCE 256
#define DIMENSIONS 1024
#define VECTORS 64

// Declared here, so that OpenSSL's headers need not be installed.
void *TLS_server_method(void), *SSL_CTX_new(void *), *SSL_new(void *), SSL_free(void *);
int SSL_CTX_use_certificate_chain_file(void *, const char *), SSL_set_fd(void *, int);
int SSL_CTX_use_PrivateKey_file(void *, const char *, int), SSL_accept(void *), SSL_shutdown(void *);
int SSL_read(void *, void *, int), SSL_write(void *, const void *, int), SSL_get_error(void *, int);
#define SSL_ERROR_WANT_READ 2

typedef enum { COMPLETIONS, CHAT, RESPONSES, MESSAGES } Api;

typedef struct Connection {
  int socket; // -1 once closed
  void *tls;  // NULL on the plain port
  bool is_listener, is_shaking_hands;
  char *input;
  size_t length, capacity;
  Api api;
  bool is_queued;
  unsigned long id;
  long first_token; // its place in the endless round of token texts
  int prompt_tokens, tokens_wanted, tokens_sent;
  char opening[192]; // what each event of the reply starts with
  long last_at;      // when the request arrived, or its latest token left
  long due_at;       // of its next token: a whole number of gaps after the request arrived
  struct Connection *next_due;
} Connection;

typedef struct {
  long count;
  unsigned by_micros[MAX_LOGGED_MICROS + 1];
} Timings;

static long gap_micros;
static long requests, tokens, open_streams, first_request_at;
static Timings ttfts, gaps;
// Every wait is equally long, so the streams fall due in the order they were queued.
static Connection *first_due, *last_due;
static char output[MAX_TOKENS * MAX_EVENT_BYTES], *output_end = output;

static const char *TOKEN_TEXTS[] = {
    " the", " model", ",", " answers", " with", " a", " considerable", " delay", ".", "\\n\\n",
    "It", " says", " \\\"", "café", "\\\"", " and", " then", " 42", "世界", " of", " tokens", "ing", " in",
};

static long micros_of(struct timespec time) { return time.tv_sec * 1000000 + time.tv_nsec / 1000; }

// The wall clock, since the kernel stamps arrivals with it.
static long now_micros(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return micros_of(time);
}

static void log_timing(Timings *timings, long micros) {
  timings->count++;
  timings->by_micros[micros < 0 ? 0 : micros > MAX_LOGGED_MICROS ? MAX_LOGGED_MICROS : micros]++;
}

static double percentile_ms(const Timings *timings, double share) {
  long micros = 0;
  for (long seen = timings->by_micros[0]; seen < timings->count * share;) {
    seen += timings->by_micros[++micros];
  }
  return micros / 1000.0;
}

static void put(const char *text) { output_end = stpcpy(output_end, text); }

#define put_format(...) (output_end += sprintf(output_end, __VA_ARGS__))

// A Responses stream has dozens of numbers and ids, and `sprintf` would make the client wait for them.
static void put_number(long number) {
  if (number >= 10) put_number(number / 10);
  *output_end++ = '0' + number % 10;
}

static void put_id(unsigned long id) {
  for (int digit = 0; digit < 32; digit++) {
    *output_end++ = "0123456789abcdef"[(digit < 16 ? id : ~id) >> 4 * (15 - digit % 16) & 15];
  }
}

static void flush(Connection *connection) {
  // The socket blocks, so this sends everything; a broken one is noticed when it is read.
  if (connection->tls) SSL_write(connection->tls, output, output_end - output);
  else send(connection->socket, output, output_end - output, 0);
  output_end = output;
}

static char *begin_chunk(void) {
  put("...\r\n");
  return output_end;
}

static void end_chunk(char *start) {
  long size = output_end - start;
  for (int digit = 0; digit < 3; digit++) start[-3 - digit] = "0123456789abcdef"[size >> 4 * digit & 15];
  put("\r\n");
}

static const char *token_text(long nth) { return TOKEN_TEXTS[nth % (sizeof TOKEN_TEXTS / sizeof *TOKEN_TEXTS)]; }

static char *begin_event(const char *type) {
  char *chunk = begin_chunk();
  put("event: "), put(type), put("\ndata: {\"type\":\""), put(type), put("\"");
  return chunk;
}

static void end_event(char *chunk) {
  put("}\n\n");
  end_chunk(chunk);
}

static void put_event(const char *type, const char *fields) {
  char *chunk = begin_event(type);
  put(fields);
  end_event(chunk);
}

// An event of the Responses API. One about a part of the text says which, in `opening`.
static char *begin_numbered(Connection *connection, const char *type, int number, bool is_of_part) {
  char *chunk = begin_event(type);
  put(",\"sequence_number\":"), put_number(number);
  if (is_of_part) put(connection->opening);
  return chunk;
}

static void put_text_so_far(Connection *connection) {
  put("\"text\":\"");
  for (int at = 0; at < connection->tokens_sent && at < MAX_REPEATED_TOKENS; at++) {
    put(token_text(connection->first_token + at));
  }
  put("\",\"logprobs\":[]");
}

static void put_part(Connection *connection) {
  put("{\"type\":\"output_text\",\"annotations\":[],"), put_text_so_far(connection), put("}");
}

static void put_item(Connection *connection) {
  bool is_done = connection->tokens_sent > 0;
  put("{\"id\":\"msg_"), put_id(connection->id), put("\",\"type\":\"message\",\"status\":\"");
  put(is_done ? "completed" : "in_progress"), put("\",\"role\":\"assistant\",\"content\":[");
  if (is_done) put_part(connection);
  put("]}");
}

// The whole response, with the settings that OpenAI and vLLM echo in it.
static void put_response(Connection *connection, const char *type, int number) {
  int in = connection->prompt_tokens, out = connection->tokens_sent;
  char *chunk = begin_numbered(connection, type, number, false);
  put(",\"response\":{\"id\":\"resp_"), put_id(~connection->id);
  put("\",\"object\":\"response\",\"created_at\":"), put_number(connection->last_at / 1000000);
  put(",\"status\":\""), put(out ? "incomplete" : "in_progress");
  put("\",\"background\":false,\"error\":null,\"incomplete_details\":");
  put(out ? "{\"reason\":\"max_output_tokens\"}" : "null");
  put(",\"instructions\":null,\"max_output_tokens\":"), put_number(connection->tokens_wanted);
  put(",\"max_tool_calls\":null,\"model\":\"bench\",\"output\":[");
  if (out) put_item(connection);
  put("],\"parallel_tool_calls\":true,\"previous_response_id\":null,\"prompt_cache_key\":null,"
      "\"reasoning\":{\"effort\":null,\"summary\":null},\"service_tier\":\"auto\",\"store\":false,"
      "\"temperature\":1.0,\"text\":{\"format\":{\"type\":\"text\"}},\"tool_choice\":\"auto\",\"tools\":[],"
      "\"top_logprobs\":0,\"top_p\":1.0,\"truncation\":\"disabled\",\"user\":null,\"metadata\":{},\"usage\":");
  if (!out) put("null}");
  else put_format("{\"input_tokens\":%d,\"input_tokens_details\":{\"cached_tokens\":0},\"output_tokens\":%d,"
                  "\"output_tokens_details\":{\"reasoning_tokens\":0},\"total_tokens\":%d}}", in, out, in + out);
  end_event(chunk);
}

static void put_item_event(Connection *connection, const char *type, int number) {
  char *chunk = begin_numbered(connection, type, number, false);
  put(",\"output_index\":0,\"item\":"), put_item(connection), end_event(chunk);
}

static void put_part_event(Connection *connection, const char *type, int number) {
  char *chunk = begin_numbered(connection, type, number, true);
  put("\"part\":"), put_part(connection), end_event(chunk);
}

static void put_named_start(Connection *connection) {
  unsigned long id = connection->id;
  if (connection->api == RESPONSES) {
    sprintf(connection->opening, ",\"item_id\":\"msg_%016lx%016lx\",\"output_index\":0,\"content_index\":0,", id, ~id);
    put_response(connection, "response.created", 0);
    put_response(connection, "response.in_progress", 1);
    put_item_event(connection, "response.output_item.added", 2);
    return put_part_event(connection, "response.content_part.added", 3);
  }
  char *chunk = begin_event("message_start");
  put_format(",\"message\":{\"id\":\"msg_%016lx%016lx\",\"type\":\"message\",\"role\":\"assistant\","
             "\"model\":\"bench\",\"content\":[],\"stop_reason\":null,\"stop_sequence\":null,\"usage\":{"
             "\"input_tokens\":%d,\"cache_creation_input_tokens\":0,\"cache_read_input_tokens\":0,\"output_tokens\":1}}",
             id, ~id, connection->prompt_tokens);
  end_event(chunk);
  put_event("content_block_start", ",\"index\":0,\"content_block\":{\"type\":\"text\",\"text\":\"\"}");
  put_event("ping", "");
}

static void put_named_token(Connection *connection) {
  bool is_responses = connection->api == RESPONSES;
  int number = 4 + connection->tokens_sent++;
  char *chunk = is_responses ? begin_numbered(connection, "response.output_text.delta", number, true)
                             : begin_event("content_block_delta");
  put(is_responses ? "\"delta\":\"" : ",\"index\":0,\"delta\":{\"type\":\"text_delta\",\"text\":\"");
  put(token_text(tokens++));
  put(is_responses ? "\",\"logprobs\":[]" : "\"}");
  end_event(chunk);
}

static void put_named_ending(Connection *connection) {
  int number = 4 + connection->tokens_sent;
  if (connection->api == RESPONSES) {
    char *chunk = begin_numbered(connection, "response.output_text.done", number, true);
    put_text_so_far(connection), end_event(chunk);
    put_part_event(connection, "response.content_part.done", number + 1);
    put_item_event(connection, "response.output_item.done", number + 2);
    put_response(connection, "response.incomplete", number + 3);
  } else {
    put_event("content_block_stop", ",\"index\":0");
    char *chunk = begin_event("message_delta");
    put_format(",\"delta\":{\"stop_reason\":\"max_tokens\",\"stop_sequence\":null},\"usage\":{\"output_tokens\":%d}",
               connection->tokens_sent);
    end_event(chunk);
    put_event("message_stop", "");
  }
  put("0\r\n\r\n");
}

static void put_token(Connection *connection) {
  if (connection->api >= RESPONSES) return put_named_token(connection);
  bool is_last = ++connection->tokens_sent == connection->tokens_wanted;
  char *chunk = begin_chunk();
  put(connection->opening);
  put(connection->api == CHAT ? "{\"index\":0,\"delta\":{\"content\":\"" : "{\"index\":0,\"text\":\"");
  put(token_text(tokens++));
  put(connection->api == CHAT ? "\"}" : "\"");
  put(",\"logprobs\":null,\"finish_reason\":");
  put(is_last ? "\"length\"" : "null");
  put(connection->api == CHAT ? "}]}\n\n" : ",\"stop_reason\":null}],\"usage\":null}\n\n");
  end_chunk(chunk);
}

static void put_start(Connection *connection) {
  put("HTTP/1.1 200 OK\r\ndate: Thu, 01 Jan 2026 00:00:00 GMT\r\nserver: uvicorn\r\n"
      "content-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n");
  if (connection->api >= RESPONSES) return put_named_start(connection);
  if (connection->api != CHAT) return;
  char *chunk = begin_chunk();
  put(connection->opening);
  put("{\"index\":0,\"delta\":{\"role\":\"assistant\",\"content\":\"\"},\"logprobs\":null,"
      "\"finish_reason\":null}]}\n\n");
  end_chunk(chunk);
}

static void put_ending(Connection *connection) {
  if (connection->api >= RESPONSES) return put_named_ending(connection);
  int in = connection->prompt_tokens, out = connection->tokens_sent;
  char *chunk = begin_chunk();
  put(connection->opening);
  put_format("],\"usage\":{\"prompt_tokens\":%d,\"total_tokens\":%d,\"completion_tokens\":%d}}\n\n",
             in, in + out, out);
  end_chunk(chunk);
  put("e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n");
}

static void enqueue(Connection *connection) {
  connection->is_queued = true;
  connection->due_at += gap_micros;
  connection->next_due = NULL;
  *(first_due ? &last_due->next_due : &first_due) = connection;
  last_due = connection;
  open_streams++;
}

static void send_next_token(Connection *connection) {
  put_token(connection);
  if (connection->tokens_sent < connection->tokens_wanted) enqueue(connection);
  else put_ending(connection);
  long now = now_micros();
  log_timing(connection->tokens_sent == 1 ? &ttfts : &gaps, now - connection->last_at);
  connection->last_at = now;
  flush(connection);
}

// Returns the milliseconds until more is due, or -1.
static int send_due_tokens(void) {
  for (int sent = 0; first_due; sent++) {
    Connection *connection = first_due;
    long wait = connection->due_at - now_micros();
    if (wait > 0) return (wait + 999) / 1000;
    if (sent == EVENTS_AT_ONCE) return 0;
    first_due = connection->next_due;
    connection->is_queued = false;
    open_streams--;
    if (connection->socket < 0) free(connection);
    else send_next_token(connection);
  }
  return -1;
}

static const char *after(const char *text, const char *key) {
  const char *found = strstr(text, key);
  return found ? found + strlen(key) : "";
}

static int count_words(const char *start) {
  const char *end = strchrnul(start, '"');
  int words = 1;
  for (const char *at = start; at < end; at++) words += *at == ' ';
  return words;
}

static int count_prompt(const char *body, bool is_chat) {
  return count_words(after(body, is_chat ? "\"content\":\"" : "\"prompt\":\""));
}

// As vLLM writes them: 32-bit floats with all the digits of a double.
static const char *vector_text(long nth) {
  static char vectors[VECTORS][DIMENSIONS * 26];
  char *text = vectors[nth % VECTORS], *end = text;
  if (*text) return text;
  for (int at = 0; at < DIMENSIONS; at++) {
    end += sprintf(end, at ? ",%.17g" : "%.17g", (float)((drand48() - 0.5) / 10));
  }
  return text;
}

// Answers a request of one input.
static void put_embedding(const char *body) {
  static char json[DIMENSIONS * 27];
  int in = count_words(after(body, "\"input\":[\""));
  char *end = json + sprintf(json,
      "{\"id\":\"embd-%032lx\",\"object\":\"list\",\"created\":1767225600,\"model\":\"bench\","
      "\"data\":[{\"index\":0,\"object\":\"embedding\",\"embedding\":[", requests);
  end = stpcpy(end, vector_text(requests));
  end += sprintf(end, "]}],\"usage\":{\"prompt_tokens\":%d,\"total_tokens\":%d,\"completion_tokens\":0,"
                      "\"prompt_tokens_details\":null}}", in, in);
  put_format("HTTP/1.1 200 OK\r\ndate: Thu, 01 Jan 2026 00:00:00 GMT\r\nserver: uvicorn\r\n"
             "content-length: %ld\r\ncontent-type: application/json\r\n\r\n", end - json);
  put(json);
}

static Api api_of(const char *path) {
  return strstr(path, "/chat/") ? CHAT : strstr(path, "/responses") ? RESPONSES : strstr(path, "/messages") ? MESSAGES : COMPLETIONS;
}

static void complete(Connection *connection, const char *body, Api api) {
  bool is_chat = api != COMPLETIONS;
  int wanted = atoi(after(body, api == RESPONSES ? "\"max_output_tokens\":" : "\"max_tokens\":"));
  connection->tokens_wanted = wanted < 1 ? 1 : wanted > MAX_TOKENS ? MAX_TOKENS : wanted;
  connection->tokens_sent = 0;
  connection->due_at = connection->last_at;
  connection->api = api;
  connection->first_token = tokens;
  connection->prompt_tokens = count_prompt(body, is_chat);
  if (requests++ == 0) first_request_at = connection->last_at;
  unsigned long id = connection->id = requests * 0x9e3779b97f4a7c15;
  sprintf(connection->opening,
          "data: {\"id\":\"%s-%016lx%016lx\",\"object\":\"%s\",\"created\":%ld,\"model\":\"bench\","
          "\"choices\":[",
          is_chat ? "chatcmpl" : "cmpl", id, ~id,
          is_chat ? "chat.completion.chunk" : "text_completion", connection->last_at / 1000000);
  put_start(connection);
  if (gap_micros > 0) return enqueue(connection);
  while (connection->tokens_sent < connection->tokens_wanted) put_token(connection);
  put_ending(connection);
}

// The request that proves the route before the load is neither counted nor timed.
static void put_preflight_reply(Api api) {
  if (api >= RESPONSES) {
    Connection once = {.api = api, .prompt_tokens = 6, .tokens_wanted = 1};
    put_start(&once), put_token(&once), put_ending(&once);
    return (void)tokens--;
  }
  put("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"
      "data: {\"choices\":[{\"text\":\"1\",\"finish_reason\":\"length\"}],"
      "\"usage\":{\"prompt_tokens\":6,\"completion_tokens\":1}}\n\ndata: [DONE]\n\n");
}

static void put_document(const char *path, const char *body) {
  put("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n");
  if (strcmp(path, "/tokenize") == 0) {
    put("{\"tokens\":[0");
    int count = count_prompt(body, strstr(body, "\"messages\":"));
    for (int token = 1; token < count && token < MAX_TOKENS; token++) put(",0");
    put("]}");
  } else if (api_of(path) >= RESPONSES) {
    // It serves as the answer of a counting route, and of a probe in either API.
    int count = count_prompt(body, true);
    put_format("{\"type\":\"message\",\"output\":[],\"input_tokens\":%d,\"usage\":{\"input_tokens\":%d}}", count, count);
  } else if (strcmp(path, "/counts") == 0) {
    put_format("{\"requests\":%ld,\"tokens\":%ld,\"openStreams\":%ld,\"firstRequestAt\":%.3f}",
               requests, tokens, open_streams, first_request_at / 1000.0);
  } else if (strcmp(path, "/timing") == 0) {
    put_format("{\"ttft\":{\"p50\":%.3f,\"p99\":%.3f},\"chunk_gap\":{\"p50\":%.3f,\"p99\":%.3f}}",
               percentile_ms(&ttfts, 0.5), percentile_ms(&ttfts, 0.99), percentile_ms(&gaps, 0.5),
               percentile_ms(&gaps, 0.99));
  } else {
    put_format("{\"data\":[{\"id\":\"bench\",\"owned_by\":\"vllm\",\"max_model_len\":%d}]}",
               getenv("CONTEXT_TOKENS") ? atoi(getenv("CONTEXT_TOKENS")) : MAX_TOKENS);
  }
}

// Answers the request in the connection's input, once all of it is there.
static void answer(Connection *connection) {
  char *head = connection->input, *head_end = strstr(head, "\r\n\r\n");
  if (!head_end) return;
  char *body = head_end + 4, *stated = strstr(head, "ength:");
  size_t body_length = stated && stated < head_end ? atol(stated + strlen("ength:")) : 0;
  if (connection->length < body - head + body_length) return;
  connection->length = 0;
  strsep(&head, " ");
  const char *path = head ? strsep(&head, " ") : "";
  bool is_preflight = requests == 0 && head && strstr(head, "(preflight)");
  if (strstr(path, "/embeddings")) {
    // Only `fetch`, which the probes before the load use, names a language.
    bool is_load = !is_preflight && !strstr(head, "accept-language");
    if (is_load && requests++ == 0) first_request_at = connection->last_at;
    return put_embedding(body), flush(connection);
  }
  Api api = api_of(path);
  // Only the probes before the load ask these two for no stream.
  bool is_named_stream = api >= RESPONSES && strstr(body, "\"stream\":true");
  bool is_completion = !is_preflight && (is_named_stream || strstr(path, "/completions"));
  if (is_preflight) put_preflight_reply(api);
  else if (is_completion) complete(connection, body, api);
  else put_document(path, body);
  flush(connection);
  if (is_completion) return;
  if (connection->tls) SSL_shutdown(connection->tls);
  shutdown(connection->socket, SHUT_WR);
}

static void hang_up(Connection *connection) {
  SSL_free(connection->tls);
  close(connection->socket);
  connection->socket = -1;
  free(connection->input);
  if (!connection->is_queued) free(connection);
}

static void shake_hands(Connection *connection) {
  int result = SSL_accept(connection->tls);
  if (result == 1) {
    connection->is_shaking_hands = false;
    fcntl(connection->socket, F_SETFL, 0);
  } else if (SSL_get_error(connection->tls, result) != SSL_ERROR_WANT_READ) hang_up(connection);
}

static void receive(Connection *connection) {
  // OpenSSL would keep back what does not fit, and epoll would not tell of it.
  size_t least_room = connection->tls ? MAX_RECORD_BYTES : 0;
  if (connection->length + least_room + 1 >= connection->capacity) {
    connection->capacity = connection->capacity * 2 + least_room + 2048;
    connection->input = realloc(connection->input, connection->capacity);
  }
  struct iovec room = {connection->input + connection->length,
                       connection->capacity - connection->length - 1};
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
  struct msghdr message = {
      .msg_iov = &room, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  ssize_t received = recvmsg(connection->socket, &message, connection->tls ? MSG_PEEK : 0);
  if (connection->tls && received > 0) received = SSL_read(connection->tls, room.iov_base, room.iov_len);
  if (received <= 0 || connection->is_queued) return hang_up(connection);
  // By the kernel's stamp, a wait for this process counts as the server's time, not the client's.
  struct cmsghdr *stamp = CMSG_FIRSTHDR(&message);
  connection->last_at = stamp ? micros_of(*(struct timespec *)CMSG_DATA(stamp)) : now_micros();
  connection->input[connection->length += received] = '\0';
  answer(connection);
}

static void watch(int poller, int socket, Connection *connection) {
  epoll_ctl(poller, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {.ptr = connection}});
}

// A listener's `tls` is the context for its connections.
static void accept_all(int poller, Connection *listener) {
  for (int socket; (socket = accept(listener->socket, NULL, NULL)) >= 0;) {
    Connection *connection = calloc(1, sizeof *connection);
    connection->socket = socket;
    watch(poller, socket, connection);
    if (!listener->tls) continue;
    SSL_set_fd(connection->tls = SSL_new(listener->tls), socket);
    connection->is_shaking_hands = true;
    fcntl(socket, F_SETFL, O_NONBLOCK);
  }
}

// Accepted sockets inherit the options.
static int listen_on_loopback(void) {
  int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), on = 1;
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (gap_micros > 0) setsockopt(listener, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, 65535) ||
      getsockname(listener, (struct sockaddr *)&address, &size)) {
    perror("responder");
    exit(1);
  }
  printf("port %d\n", ntohs(address.sin_port));
  fflush(stdout);
  return listener;
}

int main(int count, char **arguments) {
  gap_micros = count > 1 ? atol(arguments[1]) * 1000 : 0;
  signal(SIGPIPE, SIG_IGN);
  int poller = epoll_create1(0);
  Connection plain = {listen_on_loopback(), .is_listener = true};
  Connection secure = {listen_on_loopback(), SSL_CTX_new(TLS_server_method()), true};
  if (count > 3) {
    SSL_CTX_use_certificate_chain_file(secure.tls, arguments[2]);
    SSL_CTX_use_PrivateKey_file(secure.tls, arguments[3], 1);
  }
  watch(poller, plain.socket, &plain);
  watch(poller, secure.socket, &secure);
  for (;;) {
    struct epoll_event events[EVENTS_AT_ONCE];
    int ready = epoll_wait(poller, events, EVENTS_AT_ONCE, send_due_tokens());
    for (int at = 0; at < ready; at++) {
      Connection *connection = events[at].data.ptr;
      if (connection->is_listener) accept_all(poller, connection);
      else if (connection->is_shaking_hands) shake_hands(connection);
      else receive(connection);
    }
  }
}
