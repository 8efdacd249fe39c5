/* Adding fields to a json-c object. */
#ifndef FUSE_JSON_H
#define FUSE_JSON_H

#include <json-c/json.h>
#include <stdbool.h>
#include <stdio.h>

/** NULL and "" become null. Bytes that are not UTF-8, as a path may have, become U+FFFD. */
void put_text(json_object *to, const char *key, const char *text);

/** What is not finite becomes null. */
void put_number(json_object *to, const char *key, double number);
void put_count(json_object *to, const char *key, size_t count);
void put_flag(json_object *to, const char *key, bool flag);

/** Prints the object and frees it. */
void finish_json(FILE *to, json_object *object);

#endif
