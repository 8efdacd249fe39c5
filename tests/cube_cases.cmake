# Fails unless PROGRAM prints exactly the file HEADER.
execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
file(READ ${HEADER} committed)
if(NOT printed STREQUAL committed)
  message(FATAL_ERROR "${HEADER} is not what ${PROGRAM} prints; write it anew from that")
endif()
