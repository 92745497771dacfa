#include "widedeep/record_writer.h"

#include <array>
#include <cstdint>

namespace widedeep {
namespace {

constexpr std::array<uint32_t, 256> kCrc32cTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
    table[byte] = crc;
  }
  return table;
}();

std::string LittleEndian(uint64_t number, int size) {
  std::string bytes;
  for (int i = 0; i < size; ++i) bytes.push_back(static_cast<char>(number >> (8 * i)));
  return bytes;
}

void AppendChecked(const std::string& data, std::string& framed) {
  uint32_t crc = ~0u;
  for (unsigned char byte : data) crc = kCrc32cTable[(crc ^ byte) & 0xff] ^ (crc >> 8);
  crc = ~crc;
  framed.append(data).append(LittleEndian(((crc >> 15) | (crc << 17)) + 0xa282ead8, 4));
}

}  // namespace

void RecordWriter::Write(const std::vector<std::string>& examples) {
  std::string framed;
  for (const std::string& example : examples) {
    AppendChecked(LittleEndian(example.size(), 8), framed);
    AppendChecked(example, framed);
  }
  std::lock_guard lock(mutex_);
  if (!out_.write(framed.data(), framed.size()).flush()) {
    throw std::ios_base::failure("Cannot write the TFRecord file");
  }
}

}  // namespace widedeep
