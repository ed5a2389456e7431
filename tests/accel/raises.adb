--  Ada's exceptions, as cases for compare.py.
with Ada.Command_Line;
with Ada.Exceptions;
with Ada.Finalization;
with Ada.Text_IO; use Ada.Text_IO;

procedure Raises is
   Wanted, Unwanted : exception;

   type Noisy (Depth : Natural) is new Ada.Finalization.Limited_Controlled with null record;
   overriding procedure Finalize (Object : in out Noisy) is
   begin
      Put_Line ("finalize" & Object.Depth'Image);
   end Finalize;

   procedure Descend (Depth : Natural) is
      Object : Noisy (Depth);
   begin
      if Depth = 0 then
         raise Wanted with "from the bottom";
      end if;
      Descend (Depth - 1);
   exception
      when Unwanted =>
         Put_Line ("the wrong handler");
      when others =>
         Put_Line ("raised again at" & Depth'Image);
         raise;
   end Descend;
begin
   if Ada.Command_Line.Argument_Count = 0 then
      Put_Line ("raises ours");
      return;
   end if;
   for Round in 1 .. 2 loop
      begin
         Descend (3);
      exception
         when Error : Wanted =>
            Put_Line (Ada.Exceptions.Exception_Message (Error));
      end;
   end loop;
end Raises;
