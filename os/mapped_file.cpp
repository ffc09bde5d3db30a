#include "kiln/os/mapped_file.h"

#include "kiln/os/open_file.h"
#include "kiln/os/pages.h"

namespace kiln {

MappedFile::MappedFile(const std::string& path) : MappedFile(OpenFile::for_reading(path)) {}

MappedFile::MappedFile(const OpenFile& file) : bytes_(file.map()) {}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) unmap_pages(bytes_);
}

}  // namespace kiln
