// The little of Unicode that reading and showing source needs.
#ifndef LANG_UTF8_H
#define LANG_UTF8_H

#include <stdint.h>

// Gives the length of the character that starts a terminated text, or 0 if it is not UTF-8.
int utf8_decode(const char *text, uint32_t *character);
// Gives the length.
int utf8_encode(uint32_t character, char text[4]);
// The cells that a terminal gives a character.
int utf8_width(uint32_t character);

#endif
