#include "cli/program.h"

int main(int count, char** words) { return thaw::core::run_command(count, words); }
