/* All that the program needs of its board. A debugger, or qemu, does the printing. */
void print(const char *text);
void print_number(int number);
