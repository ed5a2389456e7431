/* Memory that release 0.1.0 wrote in an x86-64 process: every word of its root, table, records,
 * names and details that was not zero. Never change these numbers. The process had registered:
 *
 *   "lines"    16 bytes at 0x100000, and from offset 16 a fragment of 16 bytes at 0x100100, with
 * the user data 0x55, a catch of type 0x77 over [4, 12), and the lines 10, 20 and 30 of script.toy
 * from the offsets 4, 12 and 20 "no file"  16 bytes at 0x100010, all of line 7 "bare"     16 bytes
 * at 0x100020 */
#ifndef JU_TESTS_REMOTE_RELEASED_MEMORY_H
#define JU_TESTS_REMOTE_RELEASED_MEMORY_H

#include <stdint.h>

typedef struct released_word {
    uint64_t address;
    uint64_t value;
} released_word;

static const uint64_t released_root = 0x55ee56dca2c0;

static const released_word released_words[] = {
    /* The root. */
    {0x55ee56dca2c0, 0x746f6f722d756a},
    {0x55ee56dca2c8, 0x8455cb4f00000001},
    {0x55ee56dca2d0, 0x18003d0008},
    {0x55ee56dca2d8, 0x8000000400020},
    {0x55ee56dca2e0, 0x28002000180010},
    {0x55ee56dca2e8, 0x8000000380030},
    {0x55ee56dca2f0, 0x3c003800280018},
    {0x55ee56dca2f8, 0x55ee56dca2c0},
    {0x55ee56dca300, 0x55ee5700b040},
    {0x55ee56dca308, 0x55ee56dcb038},
    {0x55ee56dca310, 0x55ee56dcb020},
    {0x55ee56dca318, 0x55ee5700b0c0},
    /* The table. */
    {0x55ee5700b040, 0x55ee66e689f4},
    {0x55ee66e68a08, 0x55ee66e669dc},
    {0x55ee66e669f0, 0x55ee66e649c4},
    {0x55ee66e649d8, 0x55ee66e61914},
    {0x55ee66e61928, 0x55ee66e5f8fc},
    {0x55ee66e60910, 0x55ee66e55642},
    {0x55ee66e55640, 0xffffffff04022000},
    {0x55ee66e55648, 0xffffffffffffffff},
    {0x55ee66e55650, 0x5032101},
    {0x55ee66e55660, 0x200000001},
    {0x55ee66e55668, 0x400000003},
    {0x55ee66e556a0, 0x55ee66e555c0},
    /* The records. */
    {0x55ee56dcb020, 0x4},
    {0x55ee56dcb028, 0x4},
    {0x55ee56dcb030, 0x3},
    {0x55ee56dcb038, 0x55ee66e4b280},
    {0x55ee66e4b2c0, 0x8000001},
    {0x55ee66e4b2c8, 0x100000},
    {0x55ee66e4b2d0, 0x10},
    {0x55ee66e4b2d8, 0x55ee66e5444c},
    {0x55ee66e4b2e0, 0x55},
    {0x55ee66e4b2e8, 0x55ee66e54428},
    {0x55ee66e4b2f0, 0x55ee66e54458},
    {0x55ee66e4b2f8, 0x200000024},
    {0x55ee66e4b300, 0x8000001},
    {0x55ee66e4b308, 0x100100},
    {0x55ee66e4b310, 0x10},
    {0x55ee66e4b318, 0x55ee66e5444c},
    {0x55ee66e4b320, 0x55},
    {0x55ee66e4b328, 0x55ee66e54428},
    {0x55ee66e4b330, 0x55ee66e54458},
    {0x55ee66e4b338, 0x10020},
    {0x55ee66e4b340, 0x10000003},
    {0x55ee66e4b348, 0x100010},
    {0x55ee66e4b350, 0x10},
    {0x55ee66e4b358, 0x55ee66e6ab3c},
    {0x55ee66e4b368, 0x55ee66e6ab18},
    {0x55ee66e4b370, 0x55ee66e6ab48},
    {0x55ee66e4b378, 0x4},
    {0x55ee66e4b380, 0x18000004},
    {0x55ee66e4b388, 0x100020},
    {0x55ee66e4b390, 0x10},
    {0x55ee66e4b398, 0x55ee66e76bcc},
    {0x55ee66e4b3a8, 0x55ee66e6ab18},
    {0x55ee66e4b3b8, 0x4},
    /* The name and any detail of "lines". */
    {0x55ee66e54448, 0x656e696c00000005},
    {0x55ee66e54450, 0x73},
    {0x55ee66e54458, 0x124},
    {0x55ee66e54460, 0x100000060},
    {0x55ee66e54468, 0x1000000c0},
    {0x55ee66e54470, 0xf0},
    {0x55ee66e54478, 0xf0},
    {0x55ee66e54480, 0x3000000f0},
    {0x55ee66e54488, 0xb00000108},
    {0x55ee66e54490, 0x200000114},
    {0x55ee66e54498, 0x20000011c},
    {0x55ee66e544b8, 0x300000068},
    {0x55ee66e544c8, 0x1},
    {0x55ee66e544d8, 0x400000000},
    {0x55ee66e544e0, 0xffffffff0000000c},
    {0x55ee66e544e8, 0xffffffffffffffff},
    {0x55ee66e544f0, 0xffffffffffffffff},
    {0x55ee66e544f8, 0xffffffffffffffff},
    {0x55ee66e54500, 0xffffffffffffffff},
    {0x55ee66e54508, 0xffffffffffffffff},
    {0x55ee66e54510, 0xffffffffffffffff},
    {0x55ee66e54520, 0xc00000004},
    {0x55ee66e54528, 0x18},
    {0x55ee66e54538, 0x77},
    {0x55ee66e54548, 0xa00000004},
    {0x55ee66e54550, 0x140000000c},
    {0x55ee66e54558, 0x1e00000014},
    {0x55ee66e54560, 0x742e747069726373},
    {0x55ee66e54568, 0x796f},
    {0x55ee66e54570, 0x100000010},
    {0x55ee66e54578, 0x2},
    /* The name and any detail of "no file". */
    {0x55ee66e6ab38, 0x66206f6e00000007},
    {0x55ee66e6ab40, 0x656c69},
    {0x55ee66e6ab48, 0x70},
    {0x55ee66e6ab50, 0x60},
    {0x55ee66e6ab58, 0x60},
    {0x55ee66e6ab60, 0x60},
    {0x55ee66e6ab68, 0x60},
    {0x55ee66e6ab70, 0x100000060},
    {0x55ee66e6ab78, 0x68},
    {0x55ee66e6ab80, 0x100000068},
    {0x55ee66e6ab88, 0x10000006c},
    {0x55ee66e6aba8, 0x700000000},
    {0x55ee66e6abb0, 0x300000000},
    /* The name and any detail of "bare". */
    {0x55ee66e76bc8, 0x6572616200000004},
};

#endif
