// The component model's calling convention, for this one world. `wasmcmd plugin build` writes this
// file again if it is missing.
#define _GNU_SOURCE
#include "wasmcmd.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IMPORT(name) __attribute__((import_module("wasmcmd:plugin/context@0.1.0"), import_name(name)))
#define EXPORT(name) __attribute__((export_name(name)))

IMPORT("changes") void host_changes(Changes *result);
IMPORT("proposed") void host_proposed(uint8_t *result);
IMPORT("settings") void host_settings(Text *result);
IMPORT("target") void host_target(Subject *result);
IMPORT("log") void host_log(const char *bytes, size_t length);

EXPORT("cabi_realloc") void *reallocate(void *old, size_t old_size, size_t align, size_t size) {
  void *fresh = realloc(old_size ? old : NULL, size ? size : align);
  if (!fresh) abort();
  return fresh;
}

EXPORT("diff") void *export_diff(const char *a, size_t a_length, const char *b, size_t b_length,
                                 const char *c, size_t c_length, const char *d, size_t d_length) {
  static struct { bool failed; union { Plan plan; Text error; }; } result;
  Plan plan = plugin_diff((Snapshot){{a, a_length}, {b, b_length}}, (Snapshot){{c, c_length}, {d, d_length}});
  result.plan = plan;
  if (plan.error.length) {
    result.failed = true;
    result.error = plan.error;
  }
  return &result;
}

Changes wasmcmd_changes(void) {
  Changes changes;
  host_changes(&changes);
  return changes;
}

int wasmcmd_proposed(void) {
  uint8_t proposed[2];
  host_proposed(proposed);
  return proposed[0] ? proposed[1] : -1;
}

Text wasmcmd_settings(void) {
  Text settings;
  host_settings(&settings);
  return settings;
}

Subject wasmcmd_target(void) {
  Subject subject;
  host_target(&subject);
  return subject;
}

void wasmcmd_log(Text message) { host_log(message.bytes, message.length); }

Text text(const char *string) { return (Text){string, strlen(string)}; }

Text text_format(const char *format, ...) {
  char *string;
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&string, format, arguments) < 0) abort();
  va_end(arguments);
  return text(string);
}

bool text_is(Text text, const char *string) {
  return text.length == strlen(string) && memcmp(text.bytes, string, text.length) == 0;
}

// Reads the string whose opening quote is at `*at`, and leaves `*at` on its closing quote.
static Text json_string(Text json, size_t *at, char *buffer) {
  size_t length = 0;
  while (json.bytes[++*at] != '"') {
    char byte = json.bytes[*at];
    if (byte == '\\') {
      byte = json.bytes[++*at];
      const char *letters = "bfnrt", *letter = strchr(letters, byte);
      if (letter) {
        byte = "\b\f\n\r\t"[letter - letters];
      } else if (byte == 'u') {  // wasmcmd spells only control characters so.
        byte = (char)strtol((char[]){json.bytes[*at + 3], json.bytes[*at + 4], 0}, NULL, 16);
        *at += 4;
      }
    }
    buffer[length++] = byte;
  }
  return (Text){buffer, length};
}

Text json_text(Text object, const char *key, const char *fallback) {
  char *buffer = reallocate(NULL, 0, 1, object.length);
  for (size_t at = 0, depth = 0; at < object.length; at++) {
    char byte = object.bytes[at];
    depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
    if (byte == '"' && text_is(json_string(object, &at, buffer), key) && depth == 1 &&
        strncmp(object.bytes + at + 1, ":\"", 2) == 0) {
      at += 2;
      return json_string(object, &at, buffer);
    }
  }
  return text(fallback);
}
