#include "policy/json/encoding.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"

static size_t put_utf8(char *out, uint32_t point)
{
    static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    const size_t length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    out[0] = (char)(lead[length] | point);
    return length;
}

static uint32_t unit_at(const unsigned char *bytes, bool big_endian)
{
    return (uint32_t)bytes[big_endian ? 0 : 1] << 8 | bytes[big_endian ? 1 : 0];
}

/* Not iconv(): that would load conversion modules named by the environment. */
static int decode_utf16(const unsigned char *bytes, size_t length, bool big_endian,
                        struct bytes *out)
{
    if (length % 2)
        return -EILSEQ;
    AUTO_FREE char *text = must_allocate(length / 2 * 3 + 1);
    size_t used = 0;
    for (size_t i = 0; i < length; i += 2) {
        uint32_t point = unit_at(bytes + i, big_endian);
        if (point >= 0xd800 && point <= 0xdfff) {
            i += 2;
            const uint32_t low = i < length ? unit_at(bytes + i, big_endian) : 0;
            if (point > 0xdbff || low < 0xdc00 || low > 0xdfff)
                return -EILSEQ;
            point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
        }
        if (point != 0xfeff || used > 0)
            used += put_utf8(text + used, point);
    }
    *out = (struct bytes){TAKE_POINTER(text), used};
    return 0;
}

int decode_text(const char *data, size_t length, struct bytes *out)
{
    const unsigned char *bytes = (const unsigned char *)data;
    if (length >= 2) {
        /* Without a BOM, the zero half of the first, ASCII character tells the order. */
        const bool big = (bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]);
        const bool little = (bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1]);
        if (big || little)
            return decode_utf16(bytes, length, big, out);
    }
    for (; length >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0; length -= 3)
        data += 3;
    *out = (struct bytes){must_allocate(length + 1), length};
    memcpy(out->data, data, length);
    return 0;
}
