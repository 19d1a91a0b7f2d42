# The wheel's module also holds the command, as a program beside it would be the same code again.
target_sources(_thaw PRIVATE command.cc)
target_link_libraries(_thaw PRIVATE thaw_cli)

install(TARGETS _thaw LIBRARY DESTINATION thaw COMPONENT wheel)
install(FILES ${PROJECT_SOURCE_DIR}/include/thaw/thaw_c.h DESTINATION thaw/compat/tensorrt COMPONENT wheel)
install(FILES _thaw_command.py DESTINATION . COMPONENT wheel)
